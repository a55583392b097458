"""The controller's HTTP port."""

import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

from fairtime.model.errors import InputError, Problem


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


Routes = Mapping[str, Callable[[], Reply]]


def serve(address: tuple[str, int], routes: Routes, flag: str) -> None:
    """Answers GET in the background. `flag` is the option that named the address."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            route = routes.get(urlsplit(self.path).path)
            reply = route() if route else Reply(b"not found\n", status=HTTPStatus.NOT_FOUND)
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.content_type)
            self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(reply.body)

        def log_message(self, *_: object) -> None:
            """Probes and scrapes would drown the log."""

    try:
        server = ThreadingHTTPServer(address, Handler)
    except OSError as error:
        cause = f"cannot listen on {address[0]}:{address[1]} ({error.strerror})"
        raise InputError([Problem(cause, "choose another address", flag)]) from None
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
