"""Credentials, TLS and stuck servers, through a proxy in front of the real Prometheus."""

import contextlib
import ipaddress
import json
import logging
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from e2e.stack.waiting import eventually
from tests.prometheus.support import DAY, HOUR, WEEK, gpu_hours


class Gateway(BaseHTTPRequestHandler):
    """Wants a token and a tenant, as Mimir's gateway does. The server's `fault`, if set, answers instead."""

    def do_GET(self):
        self.server.asked.set()
        with contextlib.suppress(OSError):
            if self.server.fault:
                self.server.fault(self)
            elif (self.headers["Authorization"], self.headers["X-Scope-OrgID"]) != self.server.credentials:
                self.reply(401, str(self.headers).encode())
            else:
                self.forward()

    def forward(self):
        answer = requests.get(self.server.upstream + self.path, timeout=60)
        self.reply(answer.status_code, answer.content)

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Location", "/login")
        self.end_headers()
        self.wfile.write(body)

    def drip(self, opening):
        self.wfile.write(opening)
        while not self.server.released.wait(0.02):
            self.wfile.write(b" ")

    def log_message(self, *_):
        pass


def write_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=gateway"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)


@pytest.fixture
def gateway(cluster, tmp_path):
    cluster.scrape({"evals": 8}, -HOUR)
    write_certificate(tmp_path / "tls.pem")
    (tmp_path / "token").write_text("secret-one\n")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "tls.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.upstream, server.credentials, server.fault = cluster.url, ("Bearer secret-one", "secret-tenant"), None
        server.asked, server.released = threading.Event(), threading.Event()
        server.settings = {
            "url": f"https://127.0.0.1:{server.server_port}/",
            "ca_file": tmp_path / "tls.pem",
            "token_file": tmp_path / "token",
            "headers": {"X-Scope-OrgID": "secret-tenant"},
        }
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


def test_a_rotated_token_is_picked_up(cluster, gateway, caplog):
    caplog.set_level(logging.DEBUG)
    meter = cluster.meter(**gateway.settings)
    meter.refresh()
    assert (gpu_hours(meter.usage), meter.usage.problem) == (8, None)

    gateway.credentials = ("Bearer secret-two", "secret-tenant")
    meter.refresh()
    assert "HTTP 401" in meter.usage.problem
    assert "secret-" not in meter.usage.problem + caplog.text

    gateway.settings["token_file"].write_text("secret-two")
    meter.refresh()
    assert meter.usage.problem is None


@pytest.mark.parametrize(("file", "flag"), [("token_file", "-token-file"), ("ca_file", "-ca-file")])
def test_a_file_that_vanishes_is_named(cluster, gateway, file, flag):
    meter = cluster.meter(**gateway.settings)
    gateway.settings[file].unlink()
    meter.refresh()

    assert f"restore the file named by --prometheus{flag}" in meter.usage.problem


def test_an_unknown_certificate_is_not_trusted(cluster, gateway):
    assert "TLS to Prometheus failed" in cluster.read(**gateway.settings | {"ca_file": None}).problem
    assert not gateway.asked.is_set()


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (302, "", "redirects"),
        (503, "", "HTTP 503"),
        (200, "<html>Sign in</html>", "not from the Prometheus API"),
        (200, "[]", "not from the Prometheus API"),
        (400, json.dumps({"error": "bad token secret-one for secret-tenant"}), "bad token *** for ***"),
    ],
)
def test_answers_from_the_proxy_itself(cluster, gateway, status, body, words):
    gateway.fault = lambda handler: handler.reply(status, body.encode())

    assert words in cluster.read(**gateway.settings).problem


@pytest.mark.parametrize(
    "fault",
    [
        lambda handler: handler.server.released.wait(),
        lambda handler: handler.drip(b"HTTP/1.1 200 OK\r\nX-Padding: "),
        lambda handler: handler.drip(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"),
    ],
    ids=["silent", "drips headers", "drips a body"],
)
def test_a_stuck_server_is_reported_and_polling_goes_on(cluster, gateway, fault):
    gateway.fault = fault
    meter = cluster.meter(**gateway.settings, timeout=1)
    meter.start()
    try:
        assert "did not answer within 1s" in eventually(lambda: meter.usage.problem, "a poll to fail")

        gateway.fault = None
        meter.follow(HOUR, {"training": 64})
        eventually(lambda: meter.usage.problem is None, "a poll to succeed")
        assert meter.usage.coverage > 0.9
    finally:
        meter.stop()


def test_a_query_under_way_blocks_no_caller_and_is_dropped_if_the_window_changes(cluster, gateway):
    gateway.fault = lambda handler: handler.server.released.wait() and handler.forward()
    meter = cluster.meter(WEEK, **gateway.settings, timeout=3600)
    poll = threading.Thread(target=meter.refresh, daemon=True)
    poll.start()
    gateway.asked.wait()

    meter.follow(DAY, {"training": 64})
    assert poll.is_alive()

    gateway.released.set()
    poll.join()
    assert meter.usage.measured_at is None
