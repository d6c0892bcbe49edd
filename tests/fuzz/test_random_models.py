"""A short run of the model fuzzer. `make fuzz` is the long one."""

import pytest
import torch

from blockwave.export import _export
from blockwave.export.lowering import _complex_rules
from fuzz import models
from fuzz.random_models import RandomModel


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 48), marks=pytest.mark.thorough)], ids=str)
def test_exports_are_right_or_refused(seeds):
    counts = models.fuzz(iter(seeds), minutes=30)
    assert [outcome for outcome in counts if outcome.endswith(models.FAILURES)] == []
    assert counts["models exported"] > len(seeds) / 2
    assert counts["blockwave runs right"] > 5 * len(seeds)


def only_model(monkeypatch, line):
    monkeypatch.setattr(models, "random_model", lambda generator, example: RandomModel([line]))


def test_wrong_rule_is_found(monkeypatch):
    only_model(monkeypatch, "x = torch.complex(x, x).sin()")
    monkeypatch.setitem(_complex_rules.COMPLEX_RULES, torch.ops.aten.sin, lambda op, x: x)
    assert models.fuzz(iter([0]), minutes=1)["blockwave runs WRONG"]


def test_condition_that_the_graph_lacks_is_found(monkeypatch):
    # A branch that leaves a loop is not merged, so the file needs its condition.
    only_model(monkeypatch, "for _ in range(1):\n  if n % 2:\n    break\n  x = -x")
    monkeypatch.setattr(_export, "add_size_checks", lambda *args: None)
    counts = models.fuzz(iter(range(3)), minutes=1)
    assert counts["stock runs WRONG"]
    assert not counts["blockwave runs WRONG"]
