"""The zoo's verdicts can be "no". These tests need none of its packages."""

import re
from pathlib import Path

import pytest
import torch

from tests.support import tables_in
from zoo import stages
from zoo.catalogue import MODELS
from zoo.subject import BATCH_AND_LENGTH, Calling, Subject
from zoo.table import print_trials
from zoo.trial import Outcome

ROOT = Path(__file__).parents[2]


def try_dynamic(function, folder):
    stages.export_dynamic(Subject(Calling(function), [torch.rand(2, 50)], [BATCH_AND_LENGTH]), folder)


@pytest.mark.thorough
def test_a_file_may_refuse_only_the_sizes_that_pytorch_refuses(tmp_path):
    try_dynamic(lambda x: x.reshape(x.shape[0], -1, 2).sum(-1), tmp_path)

    def even_only_in_export(x):
        if torch.compiler.is_exporting():
            torch._check(x.shape[-1] % 2 == 0)
        return x.flip(-1)

    with pytest.raises(stages.TrialFailed, match="length"):
        try_dynamic(even_only_in_export, tmp_path)


@pytest.mark.thorough
def test_a_wrong_result_at_a_prime_size_is_found(tmp_path):
    with pytest.raises(stages.TrialFailed, match=r"the error is .* 47"):
        try_dynamic(lambda x: x * (1 if torch.compiler.is_exporting() or x.shape[-1] != 47 else 2), tmp_path)


def test_table_counts_only_what_was_tried(capsys):
    fast, slow = ({"blockwave": 1e-3, "eager": eager} for eager in (8e-3, 5e-4))
    print_trials(
        {
            "a": {"fixed": Outcome(2e-7), "dynamic": Outcome(failure="line 3"), "speed": Outcome(fast)},
            "b": {"fixed": Outcome(0.0), "stock": Outcome(failure="does not run"), "speed": Outcome(slow)},
        }
    )
    printed = capsys.readouterr().out
    _, second, totals = tables_in(printed)[0]
    assert (second["dynamic"], second["over stock"]) == ("-", "does not run")
    assert (totals["exports"], totals["dynamic"], totals["over eager"]) == ("2 of 2", "0 of 1", "2.00, of 2")
    assert "- a, dynamic: line 3" in printed


def test_readme_quotes_the_table_of_every_model():
    *rows, totals = tables_in((ROOT / "docs/models.md").read_text())[0]
    assert [row["model"] for row in rows] == list(MODELS)
    readme = re.sub(r"\s+", " ", (ROOT / "README.md").read_text())
    for figure in (totals["exports"], totals["dynamic"], totals["over eager"].partition(",")[0]):
        assert figure in readme
