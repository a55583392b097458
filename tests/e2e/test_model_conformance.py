"""The evaluator's model of Kueue starts and stops the same jobs as the real one, on the same hosts."""

import pytest

from tests.conformance.cases import CASES
from tests.conformance.on_kueue import OnKueue
from tests.conformance.on_model import OnModel


@pytest.fixture
def kueue(stack, case):
    kueue = OnKueue(stack, case)
    kueue.open()
    yield kueue
    kueue.close()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_model_and_kueue_agree(case, kueue):
    model = OnModel(case)
    for step in case.steps:
        modelled = model.take(step)
        assert kueue.take(step, modelled) == modelled, f"after {step.action}{step.arguments}"
