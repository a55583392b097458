# Any image will do whose `python` is 3.11 or newer, with pip 22.3 or newer.
ARG BASE=docker.io/library/python:3.11-slim

FROM $BASE AS build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
WORKDIR /source
RUN python -m venv --without-pip /opt/fairtime
COPY requirements/runtime.txt requirements/
RUN pip --python /opt/fairtime install --no-deps --requirement requirements/runtime.txt
COPY LICENSE pyproject.toml README.md ./
COPY controller controller
RUN pip --python /opt/fairtime install --no-deps . && pip --python /opt/fairtime check

FROM $BASE
COPY --from=build /opt/fairtime /opt/fairtime
ENV PATH=/opt/fairtime/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# A number, because the kubelet cannot check a name against runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["fairtime"]
CMD ["--help"]
