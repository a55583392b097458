"""One replica's way to the API server: plain HTTP on loopback, passed on with the replica's own token."""

import json
import random
import ssl
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from e2e.faults.evidence import BYPASS, Claim, Write
from e2e.faults.traffic import Traffic
from e2e.stack.access import Access, Object
from e2e.stack.ports import LOOPBACK

_PASSED_ON = ("Accept", "Authorization", "Content-Type")


@dataclass
class Sabotage:
    """What a proxy does wrong for now."""

    silenced: str = ""
    """Watches of this resource stay open and carry nothing."""
    watch_error: HTTPStatus | None = None
    """Each watch ends with this in place of its next event."""
    refusal: HTTPStatus | None = None
    """Half of all requests get this. A 500 comes after the request has been carried out."""
    retired_token: str = ""
    dealt: Counter[str] = field(default_factory=Counter)
    """How often it has struck, by resource."""


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, replica: str, upstream: Access, traffic: Traffic, seed: float) -> None:
        super().__init__((LOOPBACK, 0), _Relay)
        self.replica, self.traffic, self.dice = replica, traffic, random.Random(seed)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.sabotage = Sabotage()
        self._upstream, self._tls = urlsplit(upstream.server).netloc, ssl.create_default_context(cafile=upstream.ca)
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def dial(self) -> HTTPSConnection:
        return HTTPSConnection(self._upstream, timeout=60, context=self._tls)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def handle(self) -> None:
        """If either end goes away, the other sees its connection close."""
        self._upstream = self.server.dial()
        with suppress(OSError, HTTPException):
            super().handle()
        self._upstream.close()

    def do_GET(self) -> None:
        proxy, sabotage, url = self.server, self.server.sabotage, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        resource, refusal = url.path.rpartition("/")[2], self._refusal(sabotage)
        if refusal in (None, HTTPStatus.INTERNAL_SERVER_ERROR):
            response = self._forward(url.path, body)
        if refusal:
            self._upstream.close()
            sabotage.dealt[resource] += 1
            if self.command == "GET":
                proxy.traffic.cut_off(proxy.replica, resource, silent=False)
            self._answer(refusal, json.dumps(_status(refusal)).encode())
        elif response.status == HTTPStatus.OK and "watch=true" in url.query:
            self._stream(response, resource)
        else:
            answer = response.read()
            if response.status == HTTPStatus.OK and self.command == "GET":
                proxy.traffic.listed(proxy.replica, resource)
            self._answer(response.status, answer)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def log_message(self, *_: object) -> None:
        """`Traffic` is the log."""

    def _refusal(self, sabotage: Sabotage) -> HTTPStatus | None:
        if self.headers.get("Authorization") == f"Bearer {sabotage.retired_token}":
            return HTTPStatus.UNAUTHORIZED
        return sabotage.refusal if sabotage.refusal and self.server.dice.random() < 0.5 else None

    def _forward(self, path: str, body: bytes) -> HTTPResponse:
        replica, traffic = self.server.replica, self.server.traffic
        write, to_lease = Write(replica, time.time(), path), "/leases" in path
        if self.command != "GET" and not to_lease:
            traffic.writes.append(write)
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        self._upstream.request(self.command, self.path, body or None, headers)
        response = self._upstream.getresponse()
        write.refused = response.status >= HTTPStatus.BAD_REQUEST
        if response.status == HTTPStatus.OK and body:
            change = json.loads(body)
            if to_lease and change["spec"].get("holderIdentity") not in (None, BYPASS):
                traffic.claims.append(Claim(replica, time.time()))
            elif "/workloads/" in path and isinstance(change, list) and (trap := traffic.trap):
                trap(replica, change)
        return response

    def _answer(self, status: int, body: bytes) -> None:
        self._begin(status, "Content-Length", str(len(body)))
        self.wfile.write(body)

    def _stream(self, response: HTTPResponse, resource: str) -> None:
        proxy = self.server
        self._begin(HTTPStatus.OK, "Transfer-Encoding", "chunked")
        for line in response:
            sabotage = proxy.sabotage
            if (silent := sabotage.silenced == resource) or sabotage.watch_error:
                self._upstream.close()
                sabotage.dealt[resource] += 1
                proxy.traffic.cut_off(proxy.replica, resource, silent)
                if sabotage.watch_error:
                    self._chunk(json.dumps({"type": "ERROR", "object": _status(sabotage.watch_error)}).encode() + b"\n")
                    break
                self.rfile.read()  # Until the replica hangs up.
                return
            self._chunk(line)
        self._chunk(b"")

    def _begin(self, status: int, header: str, value: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header(header, value)
        self.end_headers()

    def _chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _status(code: HTTPStatus) -> Object:
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": code.phrase}
