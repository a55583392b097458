"""An endless watch on the pods that have a host."""

import json
import logging
import time
from collections.abc import Callable, Iterator

import requests

from e2e.stack.access import Access, Object
from e2e.stack.web import direct_session

log = logging.getLogger(__name__)

# Version 0 replays every pod that exists, so a reconnection needs no list and has no version that can expire.
_QUERY = {"watch": "true", "resourceVersion": "0", "fieldSelector": "spec.nodeName!="}


def bound_pod_events(access: Access, on_connect: Callable[[], None]) -> Iterator[Object]:
    session = direct_session(access.ca, access.token)
    while True:
        try:
            with session.get(f"{access.server}/api/v1/pods", params=_QUERY, stream=True, timeout=(5, None)) as response:
                response.raise_for_status()
                on_connect()
                for line in response.iter_lines(chunk_size=None):
                    if line and (event := json.loads(line))["type"] != "ERROR":
                        yield event
        except (requests.RequestException, json.JSONDecodeError) as error:
            log.warning("The watch broke, and will be opened again: %s", error)
        time.sleep(0.5)
