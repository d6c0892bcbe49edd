"""A write that fails, in any way, leaves the earlier files whole."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from blockwave import InputError
from blockwave.files import staging
from blockwave.graph import _onnx_files, single_node_model

SIZE = 100_000


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.fixture
def run_with(tmp_path):
    """Runs `blockwave run` in a process of its own, over an earlier output, after some lines of set-up."""
    onnx.save(single_node_model((1, 1, SIZE), np.ones((1, 1, 1)), [0, 0], 1), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.ones((1, 1, SIZE), np.float32))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/y.npy").write_text("earlier")

    def run(set_up):
        # A shell's background jobs inherit an ignored SIGINT.
        set_up = f"signal.signal(signal.SIGINT, signal.default_int_handler)\n{set_up}"
        code = f"import os, resource, signal\n{set_up}\nfrom blockwave.cli import main\nmain()"
        command = [sys.executable, "-B", "-c", code, "run", "m.onnx", "-i", "x.npy", "-o", "out/y.npy"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("set_up", "code", "message"),
    [
        (f"resource.setrlimit(resource.RLIMIT_FSIZE, ({SIZE}, {SIZE}))", 4, "error: cannot write out/y.npy"),
        ("os.fsync = lambda _, write=os.write: write(os.open('/dev/full', os.O_WRONLY), b'x')", 4, "No space left"),
        ("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGINT)", 130, "error: interrupted"),
        ("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGTERM)", 130, "error: interrupted"),
    ],
    ids=["no room to write", "no room to flush", "Ctrl-C", "terminated"],
)
def test_failure_in_the_middle_of_a_write(run_with, tmp_path, set_up, code, message):
    result = run_with(set_up)
    assert result.returncode == code
    (line,) = result.stderr.splitlines()
    assert message in line
    assert [file.read_text() for file in (tmp_path / "out").iterdir()] == ["earlier"]


def test_kill_in_the_middle_of_a_write_is_cleared_up_by_the_next(run_with, tmp_path):
    assert run_with("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)").returncode == -signal.SIGKILL
    assert contents(tmp_path / "out") == {"y.npy": b"earlier"}
    assert len(list((tmp_path / "out").iterdir())) == 2
    assert run_with("").returncode == 0
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["y.npy"]


def write_set(folder, text):
    with staging(folder) as staged:
        for index in range(20):
            (staged / str(index)).write_text(text)


def test_writers_into_one_folder_leave_one_whole_set(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            list(pool.map(write_set, [tmp_path] * 4, "abcd"))
            assert len(set(contents(tmp_path).values())) == 1
    assert len(list(tmp_path.iterdir())) == 20


def test_ctrl_c_between_two_moves_finishes_the_set(tmp_path, monkeypatch):
    write_set(tmp_path, "old")
    replace = Path.replace

    def interrupted(self, target):
        replace(self, target)
        if self.name == "1":
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_set(tmp_path, "new")
    assert set(contents(tmp_path).values()) == {b"new"}


def test_special_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "3")
    with pytest.raises(InputError, match="not a regular file"):
        write_set(tmp_path, "text")
    assert [file.is_fifo() for file in tmp_path.iterdir()] == [True]


def test_large_model_keeps_one_weights_file(onnx_path, monkeypatch):
    monkeypatch.setattr(_onnx_files, "_LARGEST_INLINE_BYTES", 0)
    for value in (1, 2):
        _onnx_files.write_model(single_node_model((1, 1, 999), np.full((1, 1, 999), value), [0, 0], 1), onnx_path)
    assert len(list(onnx_path.parent.iterdir())) == 2
    assert onnx.numpy_helper.to_array(onnx.load(onnx_path).graph.initializer[0]).max() == 2
