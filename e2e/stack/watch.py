"""An endless watch."""

import json
import logging
import time
from collections.abc import Callable, Iterator

import requests

from e2e.stack.access import Access, Object
from e2e.stack.web import direct_session

log = logging.getLogger(__name__)


def watch(
    access: Access, path: str, fields: str = "", on_connect: Callable[[], None] | None = None
) -> Iterator[Object]:
    session = direct_session(access.ca, access.token)
    # Version 0 replays every object that exists, so a reconnection needs no list and has no version that can expire.
    query = {"watch": "true", "resourceVersion": "0", "fieldSelector": fields}
    while True:
        try:
            with session.get(access.server + path, params=query, stream=True, timeout=(5, None)) as response:
                response.raise_for_status()
                if on_connect:
                    on_connect()
                for line in response.iter_lines(chunk_size=None):
                    if line and (event := json.loads(line))["type"] != "ERROR":
                        yield event
        except (requests.RequestException, json.JSONDecodeError) as error:
            log.info("The watch broke, and will be opened again: %s", error)
        time.sleep(0.5)
