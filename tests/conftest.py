import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Test processes run side by side, and spinning threads would fight over the cores.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.support import require_tool

pytest_plugins = ["tests.command_line"]
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Workers take whole files. The slow ones go first, so that none is left with one at the end.
SLOW = [
    "examples",
    "plain_models",
    "transforms",
    "other_builds",
    "gpu_check",
    "docs",
    "polygraphy",
    "callbacks",
    "server",
    "layers",
]


def pytest_collection_modifyitems(items):
    order = {f"test_{name}.py": index for index, name in enumerate(SLOW)}
    items.sort(key=lambda item: order.get(item.path.name, len(SLOW)))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def onnx_path(tmp_path):
    return tmp_path / "model.onnx"


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(check): calls `check` first, which skips or fails for a missing tool")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        marker.args[0]()


@pytest.fixture
def csnet_folder():
    require_tool(os.environ.get("BLOCKWAVE_CSNET_DIR"), "BLOCKWAVE_CSNET_DIR is unset")
    return Path(os.environ["BLOCKWAVE_CSNET_DIR"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    _forbid_skip(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _forbid_skip(report)
    return report


def _forbid_skip(report):
    """In CI a test may skip only because it is about another kind of machine, however the skip is written."""
    if report.skipped and os.environ.get("BLOCKWAVE_REQUIRE_TOOLS") and "is about " not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"BLOCKWAVE_REQUIRE_TOOLS forbids this skip: {report.longrepr}"
