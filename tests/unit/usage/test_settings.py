import math

import pytest

from fairtime.model.errors import InputError
from fairtime.usage import PrometheusSettings

URL = "http://127.0.0.1:9090"


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        *[
            ({"url": url}, "--prometheus-url")
            for url in ("", "host:9090", "http://", "http://host:x", "http://[", f"{URL}?k=secret", "http://u:secret@h")
        ],
        *[({"timeout": timeout}, "--prometheus-timeout") for timeout in (0, -1, math.nan, math.inf, 1e13)],
        ({"headers": {"Authorization: Bearer secret": ""}}, "--prometheus-header"),
        ({"headers": {"X-Key": "secret\n"}}, "--prometheus-header"),
        *[({"selector": text}, "--prometheus-selector") for text in ("cluster=a", '{cluster="a"}', 'a="b" c="d"')],
        *[({"fleet_label": label, "selector": 'pool="a"'}, "--fleet-label") for label in ("", "a-b", "pool")],
        *[
            ({"fleet_label": "cluster", "selector": text}, "--fleet-label")
            for text in ("", 'cluster=~"a"', 'cluster=""', 'subcluster="a"', """x='cluster="a"'""")
        ],
        ({"query": " "}, "--usage-query"),
        ({"query": "x[$windw]"}, "--usage-query"),
    ],
)
def test_a_bad_value_names_its_flag_and_no_secret(settings, flag):
    with pytest.raises(InputError) as raised:
        PrometheusSettings(**{"url": URL} | settings)

    assert [problem.source for problem in raised.value.problems] == [flag]
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("content", [None, b"", b"secret\nsecret", b"secret\xff"])
def test_bad_files_are_reported_together(tmp_path, content):
    file = tmp_path / "file"
    if content is not None:
        file.write_bytes(content)

    with pytest.raises(InputError) as raised:
        PrometheusSettings("https://127.0.0.1", token_file=file, ca_file=file)

    assert [problem.source for problem in raised.value.problems] == ["--prometheus-token-file", "--prometheus-ca-file"]
    assert "secret" not in str(raised.value)


def test_a_token_file_and_an_authorization_header_clash(tmp_path):
    (tmp_path / "token").write_text("secret")

    with pytest.raises(InputError, match="only one of the two"):
        PrometheusSettings(URL, token_file=tmp_path / "token", headers={"authorization": "Basic secret"})


def test_good_settings_print_no_header():
    settings = PrometheusSettings(f"{URL}/prometheus/", headers={"X-Key": "secret"}, selector='a="x,y", b!~"c|d"')

    assert "secret" not in repr(settings)


def test_the_selector_names_this_cluster_and_the_rest_of_it_holds_for_the_fleet():
    settings = PrometheusSettings(URL, selector="env='a,b',site = `east`,site!=\"old\"", fleet_label="site")

    assert settings.fleet() == ("east", ["env='a,b'", 'site!="old"'])
