"""A short run of `python -m fuzz.faults`."""

import pytest

from blockwave.runtime.validation import _allowance
from fuzz import faults
from fuzz.fault_edits import KINDS
from fuzz.fault_models import FAMILIES


@pytest.mark.parametrize(
    "models", [range(3), pytest.param(range(3, len(FAMILIES)), marks=pytest.mark.thorough)], ids=["some", "the rest"]
)
def test_every_fault_is_caught_and_every_correct_export_passes(models):
    tally = faults.run(0, models, range(len(KINDS)))
    assert tally.passed, tally
    assert tally.exports == len(models)
    assert tally.total("caught") > 7 * len(models)


def test_blunt_validation_is_noticed(monkeypatch, capsys):
    monkeypatch.setattr(_allowance, "MARGIN", 1e9)
    assert not faults.run(0, [0], range(len(KINDS))).passed
    assert "python -m fuzz.faults --seed 0 --model 0 --fault" in capsys.readouterr().out
