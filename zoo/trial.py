"""Takes one model through some stages, and notes how each ended."""

import re
import traceback
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from benchmarks.harness import THREADS, keep_freed_memory
from blockwave.errors import BlockwaveError
from zoo import stages
from zoo.catalogue import make_subject
from zoo.subject import declare_torchvision_operators

STAGES = {
    "fixed": stages.export_fixed,
    "dynamic": stages.export_dynamic,
    "engine": stages.build_engines,
    "stock": stages.export_stock,
    "speed": stages.measure,
}


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    failure: str | None = None


def run_trial(name: str, stage_names: Sequence[str], folder: Path) -> dict[str, Outcome]:
    """Needs a process of its own, since the packages disturb each other. Stages that do not apply are left out."""
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    if "speed" in stage_names:
        torch.set_num_threads(THREADS)
        keep_freed_memory()
    declare_torchvision_operators()
    folder.mkdir(parents=True, exist_ok=True)
    subject, outcomes = make_subject(name), {}
    for stage in stage_names:
        if stage == "dynamic" and not subject.axes:
            continue
        if stage in ("engine", "speed") and not (folder / stages.FIXED_FILE).exists():
            continue
        try:
            outcomes[stage] = Outcome(STAGES[stage](subject, folder))
        except (BlockwaveError, stages.TrialFailed) as error:
            (folder / f"{stage}.log").write_text(traceback.format_exc())
            outcomes[stage] = Outcome(failure=re.sub(r"\S*/site-packages/", "", str(error)))
    return outcomes
