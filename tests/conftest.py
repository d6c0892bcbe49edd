import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Test processes run side by side, and spinning threads would fight over the cores.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
import torch
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.command_line"]
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Workers take whole files. The slow ones go first, so that none is left with one at the end.
SLOW = [
    "plain_models",
    "transforms",
    "other_builds",
    "gpu_check",
    "docs",
    "polygraphy",
    "compilation",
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
