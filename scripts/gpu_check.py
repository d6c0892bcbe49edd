"""Proves the GPU path on this machine's GPU, then times it. It needs only torch, Triton and pytest."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The exit status of a stage, or of the whole check, that found nothing that it could run.
NOTHING_RAN = 2
_SECONDS = 570
# Each stage, and the seconds that it must leave for the later ones.
_STAGES = {"conformance": 150, "benchmarks": 15, "engines": 0}


def what_is_missing(rehearse: bool) -> str | None:
    if absent := [name for name in ("numpy", "torch", "triton", "pytest") if importlib.util.find_spec(name) is None]:
        return f"it needs {', '.join(absent)}"
    if not rehearse:
        import torch

        if not torch.cuda.is_available():
            return f"torch {torch.__version__} sees no GPU; --rehearse runs the same code on the CPU"
    return None


def map_packages(folder: Path) -> None:
    """Make this checkout importable from `folder`, whatever is installed under the same names."""
    (folder / "blockwave").mkdir()
    for source in (ROOT / "core").iterdir():
        (folder / "blockwave" / source.name).symlink_to(source)
    for name in ("export", "models", "plugins", "runtime"):
        (folder / "blockwave" / name).symlink_to(ROOT / name)
    # These have no __init__.py, so any stray package of their name would win.
    for name in ("scripts", "tests"):
        (folder / name).mkdir()
        (folder / name / "__init__.py").write_text(f"__path__ = [{str(ROOT / name)!r}]\n")


def environment(packages: Path, rehearse: bool) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name != "BLOCKWAVE_GPU_KERNELS"}
    return variables | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(packages), os.environ.get("PYTHONPATH")])),
        "TRITON_INTERPRET": str(int(rehearse)),
        "ORT_DISABLE_TELEMETRY": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }


def arguments_of(stage: str, rehearse: bool, seconds: float) -> list[str]:
    if stage == "conformance":
        # A failed capture can spoil the process, so the graphs come last. The conftest would import hypothesis.
        files = [f"tests/plugins/cuda/check_{name}.py" for name in ("kernels", "conformance", "graphs")]
        return ["pytest", "-q", "--noconftest", "--tb=short", "--disable-warnings", "-pno:cacheprovider", *files]
    module = ["benchmarks.gpu"] if stage == "benchmarks" else ["scripts.gpu_engines", f"--seconds={seconds}"]
    return module + ["--rehearse"] * rehearse


def run(arguments: list[str], variables: dict[str, str], seconds: float) -> str:
    """In a process of its own, because a CUDA error lasts as long as the process."""
    try:
        status = subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT, env=variables, timeout=seconds).returncode
    except subprocess.TimeoutExpired:
        return "FAILED: out of time"
    if status == NOTHING_RAN and "scripts.gpu_engines" in arguments:
        return "NOTHING RAN"
    return f"FAILED with status {status}" if status else "no failures"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run the same code on the CPU, at tiny sizes")
    parser.add_argument("--only", choices=list(_STAGES), help="run one stage")
    options = parser.parse_args()
    deadline = time.monotonic() + _SECONDS
    if missing := what_is_missing(options.rehearse):
        print(f"gpu-check checked nothing: {missing}", file=sys.stderr)
        return NOTHING_RAN

    outcomes = {}
    with tempfile.TemporaryDirectory(prefix="blockwave-") as folder:
        map_packages(Path(folder))
        variables = environment(Path(folder), options.rehearse)
        for stage, reserve in ({options.only: 0} if options.only else _STAGES).items():
            print(f"\n## {stage}\n", flush=True)
            start = time.monotonic()
            seconds = max(deadline - reserve - start, 1)
            outcome = run(arguments_of(stage, options.rehearse, seconds), variables, seconds)
            outcomes[stage] = f"{outcome} ({time.monotonic() - start:.0f} s)"
    print("\n## summary\n", *(f"{stage}: {outcome}" for stage, outcome in outcomes.items()), sep="\n")
    print("This was a rehearsal: nothing ran on a GPU." if options.rehearse else "Each stage lists what it skipped.")
    if any(outcome.startswith("FAILED") for outcome in outcomes.values()):
        return 1
    return NOTHING_RAN if all(outcome.startswith("NOTHING RAN") for outcome in outcomes.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
