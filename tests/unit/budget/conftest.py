import pytest

from fairtime.budget import load_tree
from fairtime.model.errors import InputError


@pytest.fixture(scope="module")
def load(write):
    return lambda content: load_tree(write(content))


@pytest.fixture(scope="module")
def problems(load):
    def problems(content):
        with pytest.raises(InputError) as raised:
            load(content)
        return raised.value.problems

    return problems


@pytest.fixture(scope="module")
def refused(problems):
    """Checks that a file has exactly one problem: on this line, with these words in its cause and its fix."""

    def refused(content, line, cause, fix):
        [problem] = problems(content)
        assert problem.line == line
        assert cause in problem.cause
        assert fix in problem.fix

    return refused
