import subprocess
import sys

import pytest

RUN = ["run", "--prometheus-url=http://127.0.0.1:1"]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["report", "--from=yesterday"], "--from: 'yesterday' is not a day"),
        (["report", "--to=0001-01-01"], "--to: '0001-01-01' is not a day"),
        (["report", "--from=2030-02-01", "--to=2030-01-31"], "is after the last day"),
        (["report", "--scenario=."], "it is not empty"),
        (["report", "--scenario=taken"], "cannot write there"),
        (["report", "--scenario=new", "-o", "csv"], "leave out -o csv"),
        ([*RUN, "--budget=taken"], "add --observe"),
        ([*RUN, "--observe", "--budget=taken"], "taken: it is empty"),
        ([*RUN, "--web=8081"], "--web: '8081' is not an address"),
    ],
)
def test_bad_input_is_refused_before_the_cluster_is_asked(tmp_path, args, expected):
    (tmp_path / "taken").touch()
    argv = [sys.executable, "-m", "fairtime", *args, "--kubeconfig=missing"]

    result = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert result.returncode == 2
    assert expected in result.stderr
    assert "Traceback" not in result.stderr
