import pytest


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    """Saves a budget file, and returns its path."""
    path = tmp_path_factory.mktemp("budget") / "budgets.yaml"

    def write(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
