import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fairtime.usage import IdleMeter, PrometheusSettings
from fairtime.usage.prometheus import ReadingError, ask


class Garbled(BaseHTTPRequestHandler):
    """Its answer is too deep for the JSON parser, which fails with neither a ValueError nor an OSError."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"[" * 1_000_000)

    def log_message(self, *_):
        pass


@pytest.fixture
def settings(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Garbled) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield PrometheusSettings(f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_an_unforeseen_failure_is_a_reading_error_too(settings):
    with pytest.raises(ReadingError, match="failed with RecursionError"):
        ask(settings, "up", 0)


def test_it_leaves_no_gpu_marked_as_idle(settings):
    meter = IdleMeter(settings)
    meter.period, meter.idle = 1800, {("evals", "job"): 1}

    meter.refresh(0)

    assert meter.idle == {}
