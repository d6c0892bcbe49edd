"""A short run of `python -m fuzz.faults`."""

import pytest

from blockwave.runtime.validation import _allowance
from fuzz import faults
from fuzz.fault_edits import KINDS
from fuzz.fault_models import FAMILIES


@pytest.mark.parametrize(
    ("models", "known_misses"),
    # The known miss changes a constant by 4.5e-6. That is 1.03 times the fuzzer's threshold, but within the tolerance.
    [(range(1), 0), pytest.param(range(1, len(FAMILIES)), 1, marks=pytest.mark.thorough)],
    ids=["some", "the rest"],
)
def test_faults_are_caught_and_every_correct_export_passes(models, known_misses):
    tally = faults.run(0, models, range(len(KINDS)))
    assert not tally.false_alarms, tally
    assert tally.total("MISSED") <= known_misses, tally
    assert tally.exports == len(models)
    assert tally.total("caught") > 7 * len(models)


def test_blunt_validation_is_noticed(monkeypatch, capsys):
    monkeypatch.setattr(_allowance, "MARGIN", 1e9)
    assert not faults.run(0, [0], range(len(KINDS))).passed
    assert "python -m fuzz.faults --seed 0 --model 0 --fault" in capsys.readouterr().out
