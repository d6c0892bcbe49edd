"""What the real server says of repositories that it cannot run here."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from blockwave.runtime.triton_server.repository import Settings, add_version, server_command
from scripts.serve import serving
from tests.serving import graphs
from tests.serving.clients import connect
from tests.support import needs_tensorrt

# Otherwise the server leaves its checks of the tensors until it has found the back end.
CHECK_ONLY = "--exit-on-error=false --disable-auto-complete-config"


@pytest.mark.parametrize(
    ("backend", "devices"), [("onnxruntime", ["cpu", "gpu"]), pytest.param("tensorrt", ["gpu"], marks=needs_tensorrt)]
)
def test_the_server_accepts_the_configs_of_back_ends_that_it_lacks(tritonserver, tmp_path, backend, devices):
    repository = tmp_path / "it's $HOME"
    writers = {"filter": graphs.write_filter, "lookup": graphs.write_lookup, "scalars": graphs.write_scalars}
    for device in devices:
        for name, write in writers.items():
            add_version(write(tmp_path / "m.onnx"), repository, f"{name}_{device}", Settings(backend, device))
    good = sorted(folder.name for folder in repository.iterdir() if folder.is_dir())

    # These show that the checks come before the search for the back end.
    faults = {"dims": ("dims: [2, -1]", "dims: [0, -1]"), "batch": ("max_batch_size: 4", "max_batch_size: -1")}
    for name, (right, wrong) in faults.items():
        config = shutil.copytree(repository / good[0], repository / name) / "config.pbtxt"
        config.write_text(config.read_text().replace(good[0], name).replace(right, wrong))

    with serving(f"{server_command(repository)} {CHECK_ONLY}", tmp_path / "log") as server, connect(server) as client:
        reasons = {model.name: model.reason for model in client.get_model_repository_index().models}
    for name in good:
        assert f"unable to find backend library for backend '{backend}'" in reasons[name]
    assert "dimension must be integer >= 1" in server.log.read_text()
    assert "'max_batch_size' must be non-negative" in server.log.read_text()


def test_numpy_2_is_refused_instead_of_giving_empty_tensors(tritonserver, tmp_path):
    if np.__version__.startswith("1."):
        pytest.skip("is about NumPy 2")
    launcher = shutil.copy(tritonserver, tmp_path / "tritonserver")
    launcher.write_text(launcher.read_text().replace(str(tritonserver.parent), str(Path(sys.executable).parent)))
    add_version(graphs.write_filter(tmp_path / "m.onnx"), tmp_path / "models", settings=Settings(device="cpu"))
    command = f"{server_command(tmp_path / 'models')} --disable-auto-complete-config"
    with pytest.raises(RuntimeError, match="did not start"), serving(command, tmp_path / "log", server=launcher):
        pass
    assert "install numpy<2" in (tmp_path / "log").read_text()
