"""Export, validate, build and time models from other people's packages, and print one table."""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import THREADS, describe_machine
from zoo.catalogue import MODELS
from zoo.table import print_trials
from zoo.trial import STAGES, Outcome, run_trial

# A process that is forked from a server has torch and blockwave imported already.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["zoo.trial"])


def in_own_process(name: str, stages: Sequence[str], folder: Path) -> dict[str, Outcome]:
    if not stages:
        return {}
    start = time.monotonic()
    try:
        with ProcessPoolExecutor(1, _PROCESSES) as process:
            outcomes = process.submit(run_trial, name, stages, folder / name).result()
    except Exception as error:
        outcomes = dict.fromkeys(stages, Outcome(failure=f"the trial itself failed: {error!r}"))
    ends = ", ".join(f"{stage}: {outcome.failure or 'yes'}" for stage, outcome in outcomes.items())
    print(f"{name} ({time.monotonic() - start:.0f} s) {ends}", file=sys.stderr)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m zoo", description=__doc__)
    parser.add_argument("models", nargs="*", help="by default, all of them")
    parser.add_argument("--stages", default=",".join(STAGES), help="some of %(default)s")
    parser.add_argument("--jobs", type=int, default=1, help="models to export at a time; timing is always done alone")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the files, and each failure's traceback")
    arguments = parser.parse_args()
    names, asked = arguments.models or list(MODELS), arguments.stages.split(",")
    if unknown := (set(names) - set(MODELS)) | (set(asked) - set(STAGES)):
        parser.error(f"no such model or stage: {', '.join(sorted(unknown))}")

    untimed = [stage for stage in STAGES if stage in asked and stage != "speed"]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as jobs:
        folder = arguments.keep or Path(scratch)
        trials = dict(zip(names, jobs.map(lambda name: in_own_process(name, untimed, folder), names), strict=True))
        for name in names if "speed" in asked else ():
            trials[name] |= in_own_process(name, ["speed"], folder)
    packages = ["torch", "onnxruntime", "onnxruntime-gpu", "tensorrt", "tensorrt_rtx"]
    print(f"{describe_machine(packages)}; {THREADS} threads")
    print_trials(trials)


if __name__ == "__main__":
    main()
