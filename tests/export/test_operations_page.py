"""The table of supported operations is what the rules say."""

import torch

from blockwave.export.lowering._complex_rules import COMPLEX_RULES
from scripts.list_operations import PAGE, updated_page


def test_the_page_is_up_to_date():
    assert PAGE.read_text() == updated_page(), "run: python scripts/list_operations.py"


def test_a_new_rule_would_change_it(monkeypatch):
    monkeypatch.setitem(COMPLEX_RULES, torch.ops.aten.linalg_eigh, None)
    assert "`linalg.eigh`" in updated_page()
