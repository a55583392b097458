"""One fact that cannot be read must not keep the others from being checked."""

from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

from fairtime.commands.doctor.facts import UnknownError
from fairtime.kube.api import ApiError
from fairtime.kueue.reader import INSTALL
from fairtime.usage.prometheus import ReadingError

T = TypeVar("T")

_FIXES: dict[int, str] = {
    HTTPStatus.FORBIDDEN: "run doctor with that right",
    HTTPStatus.NOT_FOUND: INSTALL,
}


def attempt(what: str, read: Callable[[], T]) -> T | UnknownError:
    """Raises `ApiError` only if the cluster is out of reach, or does not know the caller."""
    try:
        return read()
    except UnknownError as unknown:
        return unknown
    except ReadingError as error:
        return UnknownError(error.problem.cause, error.problem.fix)
    except ApiError as error:
        if error.status in (0, HTTPStatus.UNAUTHORIZED):
            raise
        return UnknownError(f"cannot read {what}: {str(error).rstrip('.')}", _FIXES.get(error.status, "try again"))
