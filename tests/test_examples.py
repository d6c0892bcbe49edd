"""The `sh` blocks of each example's README run as they are written, in one shell, in a copy of its folder."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from blockwave.models.restore import trained_restore
from scripts.serve import free_ports
from scripts.serve_environment import obstacle, prepare
from tests.support import is_installed, op_types, require_tool, transform_nodes

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.thorough


@pytest.fixture
def follow_readme(tmp_path):
    def follow(name, more_path=(), **variables):
        shutil.copytree(EXAMPLES / name, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("server"))
        script = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", (tmp_path / "README.md").read_text()))
        path = os.pathsep.join(map(str, [Path(sys.executable).parent, os.environ["PATH"], *more_path]))
        environment, log = os.environ | variables | {"PATH": path}, tmp_path / "shell.log"
        with log.open("w") as output:
            shell = subprocess.Popen(
                ["bash", "-euc", script], cwd=tmp_path, env=environment,
                stdout=output, stderr=output, start_new_session=True,
            )  # fmt: skip
        try:
            assert shell.wait() == 0, log.read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # a server, if the script did not get to stop it
        return log.read_text()

    return follow


def test_every_example_is_listed_and_run():
    folders = {readme.parent.name for readme in EXAMPLES.glob("*/README.md")}
    assert set(re.findall(r"\((\w+)/README.md\)", (EXAMPLES / "README.md").read_text())) == folders
    assert {f"test_{name}" for name in folders} <= set(globals())


def test_whisper(follow_readme, tmp_path):
    require_tool(is_installed("transformers"), "needs transformers, which `make test-thorough` installs")
    assert "relative error against transformers" in follow_readme("whisper")
    assert np.load(tmp_path / "features.npy").shape == (1, 1500, 384)


def test_neural_operator(follow_readme):
    errors = re.findall(r"([\d.]+)% from the exact solution", follow_readme("neural_operator"))
    assert len(errors) == 4
    assert max(map(float, errors)) < 10


def test_existing_onnx(follow_readme, tmp_path):
    assert "matches the original" in follow_readme("existing_onnx")
    assert {"Conv", "STFT"} <= set(op_types(tmp_path / "original.onnx"))
    assert "FftConv" in op_types(tmp_path / "fast.onnx")
    assert transform_nodes(tmp_path / "fast.onnx") == ["Stft"]


def test_onnxruntime_cpp(follow_readme, tmp_path):
    headers = os.environ.get("BLOCKWAVE_ORT_HEADERS")
    require_tool(headers, "BLOCKWAVE_ORT_HEADERS names no folder; `make test` fetches one if micromamba is installed")
    assert "relative error against PyTorch" in follow_readme(
        "onnxruntime_cpp", ORT_HEADERS=str(Path(headers).resolve())
    )
    assert {"FftConv", "Stft"} <= set(op_types(tmp_path / "model.onnx"))


def test_triton(follow_readme, tmp_path):
    require_tool(obstacle() is None, obstacle())
    follow_readme("triton", [prepare().parent], PORT=str(free_ports()[0]))
    blurred, restored = (
        torch.tensor(np.asarray(Image.open(tmp_path / name))).permute(2, 0, 1)[None] / 255
        for name in ("blurred.png", "restored.png")
    )
    with torch.no_grad():
        torch.testing.assert_close(restored, trained_restore()(blurred).clip(0, 1), rtol=0, atol=0.51 / 255)
