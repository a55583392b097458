from http.client import HTTPConnection

import pytest

from fairtime.runtime.server import Reply, serve


@pytest.fixture(scope="module")
def port():
    server = serve(("127.0.0.1", 0), {"/": lambda query: Reply(query["q"].encode())}, "--web", private=True)
    yield server.server_port
    server.shutdown()
    server.server_close()


def ask(port, host, method="GET"):
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    connection.request(method, "/?q=two+words", headers={"Host": host})
    response = connection.getresponse()
    return response.status, response.read()


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "127.0.0.1:8081", "[::1]:8081"])
def test_it_answers_to_local_names_on_any_forwarded_port(port, host):
    assert ask(port, host) == (200, b"two words")


@pytest.mark.parametrize("host", ["example.test", "localhost.example.test", "127.0.0.1.example.test:80", ""])
def test_it_refuses_other_names(port, host):
    assert ask(port, host)[0] == 403


def test_it_only_reads(port):
    assert ask(port, "localhost", "POST")[0] == 501
