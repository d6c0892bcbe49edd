"""The server that `make serve` starts, with further models added while it runs."""

import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from tritonclient.utils import InferenceServerException

from benchmarks.serving import Case, remote, resident_mebibytes
from blockwave.cli import main
from blockwave.export import export
from blockwave.models import convn
from blockwave.models.restore import trained_restore
from scripts.serve import HOST, Server, free_ports, process_tree
from tests.reference import assert_close, direct_conv
from tests.serving import graphs
from tests.serving.clients import PROTOCOLS, connect, executions, infer, infer_at_once, wait_until
from tests.support import Binary

ROOT = Path(__file__).parents[2]
# Far longer than a test takes, so that a batch starts only when it is full.
UNTIL_FULL = ["--max-delay", "60000"]
RANDOM = np.random.default_rng(0)


def add(server, file, *options):
    repository = server.log.with_name("models")
    arguments = ["triton", str(file), "--repository", str(repository), "--device", "cpu", "--threads", "1", *options]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output


def image(*shape):
    return RANDOM.random(shape, np.float32)


def restored(x):
    with torch.no_grad():
        return trained_restore()(torch.from_numpy(x)).numpy()


def filtered(x, gain=1):
    return direct_conv(x, gain * graphs.KERNEL, graphs.PADS, graphs.GROUP)


def write_complex(path):
    signal, kernel = torch.randn(2, 40, dtype=torch.complex64), torch.randn(2, 5, dtype=torch.complex64)
    export(Binary(lambda x, k: convn(x, k, axes=1)), (signal, kernel), path, ({0: "n"}, {0: "n"}))
    return path


@pytest.fixture(scope="module")
def server(tritonserver, tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("serve"), free_ports()
    command = [sys.executable, "-m", "scripts.serve", "--out", folder, "--ports", *map(str, ports)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Serving 'restore'") for line in process.stdout)
            server = Server(process, *(f"{HOST}:{port}" for port in ports), folder / "server.log")
            models = {
                graphs.write_filter(folder / "full.onnx"): UNTIL_FULL,
                graphs.write_lookup(folder / "lookup.onnx"): UNTIL_FULL,
                graphs.write_filter(folder / "rolling.onnx"): [],
                graphs.write_filter(folder / "half.onnx", dtype=np.float16): ["--instances", "2"],
                graphs.write_scalars(folder / "scalars.onnx"): [],
                write_complex(folder / "complex.onnx"): [],
            }
            for file, options in models.items():
                add(server, file, *options)
            with connect(server) as client:
                wait_until(lambda: all(client.is_model_ready(file.stem) for file in models), server)
            yield server
            started = process_tree(process.pid)
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not [pid for pid in started if Path(f"/proc/{pid}/exe").exists()]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_clients_get_pytorchs_answers(server, protocol):
    x = image(2, 3, 45, 70)
    assert_close(infer(server, "restore", {"x": x}, protocol)[0]["output"], restored(x), 2e-5)


def test_the_server_runs_the_native_kernel_with_no_torch(server, tritonserver):
    assert server.log.read_text().count("blockwave runs restore version 1 on cpu (native)") == 1
    found = subprocess.run([tritonserver.with_name("python"), "-c", "import torch"], capture_output=True, text=True)
    assert "No module named 'torch'" in found.stderr


def test_every_port_is_local(server):
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
    files = [file for pid in process_tree(server.process.pid) for file in Path(f"/proc/{pid}/fd").iterdir()]
    sockets = {file.resolve().name for file in files}
    addresses = [row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert len(addresses) == 3
    assert set(addresses) <= {"0100007F", "0000000000000000FFFF00000100007F"}


def test_concurrent_requests_are_batched_and_each_gets_its_own_rows(server):
    signals = [image(1, 2, 100), image(2, 2, 100), image(1, 2, 100)]
    signals[0][0, 0, 50] = np.nan
    before = executions(server, "full")
    answers = infer_at_once(server, "full", [{"x": x} for x in signals])
    wait_until(lambda: executions(server, "full") > before, server)
    assert executions(server, "full") == before + 1
    assert np.isnan(answers[0]["y"]).any()
    for x, answer in zip(signals[1:], answers[1:], strict=True):
        assert_close(answer["y"], filtered(x))


def test_a_bad_request_in_a_batch_fails_alone(server):
    # No batch starts until all four have come.
    answers = infer_at_once(server, "lookup", [{"index": np.array([[index]])} for index in (2, 7, 0, 1)])
    assert "out of data bounds" in str(answers.pop(1))
    assert [answer["value"].tolist() for answer in answers] == [[[30]], [[10]], [[20]]]


def test_image_sizes_interleave(server):
    images = [image(1 + index % 2, 3, *[(32, 32), (17, 48), (40, 21)][index % 3]) for index in range(18)]
    for x, answer in zip(images, infer_at_once(server, "restore", [{"x": x} for x in images]), strict=True):
        assert_close(answer["output"], restored(x), 2e-5)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (image(1, 4, 32, 32), "unexpected shape"),
        (image(3, 32, 32), "unexpected shape"),
        (image(9, 3, 32, 32), "batch-size must be <= 8"),
        (image(1, 3, 8, 32), r"axis 2 \(height\) must be from 16 to 1080"),
        (image(1, 3, 32, 32).astype(np.float64), "FP64.*expects 'FP32'"),
    ],
)
def test_a_wrong_shape_or_dtype_gets_an_error_and_the_server_goes_on(server, protocol, x, message):
    with pytest.raises(InferenceServerException, match=message) as refusal:
        infer(server, "restore", {"x": x}, protocol)
    assert refusal.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")
    good = image(1, 3, 16, 16)
    assert_close(infer(server, "restore", {"x": good}, protocol)[0]["output"], restored(good), 2e-5)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_scalars_and_odd_names(server, protocol):
    x = image(5, 3)
    outputs, _ = infer(server, "scalars", {graphs.ODD_NAME: x, "gain": np.float32([3])}, protocol)
    assert_close(outputs["y"], 3 * x)
    assert_close(outputs["total"], [3 * x.sum()])


def test_complex_tensors_travel_as_pairs(server):
    pairs = [(image(rows, 40, 2), image(rows, 5, 2)) for rows in (1, 3, 2)]
    answers = infer_at_once(server, "complex", [{"x": x, "k": k} for x, k in pairs])
    for pair, answer in zip(pairs, answers, strict=True):
        expected = [np.convolve(x, k) for x, k in zip(*(a[..., 0] + 1j * a[..., 1] for a in pair), strict=True)]
        assert_close(answer["output"] @ [1, 1j], expected, 1e-5)


def test_float16_on_two_instances(server):
    assert server.log.read_text().count("blockwave runs half version 1") == 2
    signals = [image(1, 2, 50 + index).astype(np.float16) for index in range(6)]
    for x, answer in zip(signals, infer_at_once(server, "half", [{"x": x} for x in signals]), strict=True):
        assert answer["y"].dtype == np.float16
        assert_close(answer["y"], filtered(x), 2e-3)


def test_a_new_version_loads_under_traffic_with_no_failed_request(server, tmp_path):
    stop, seen = threading.Event(), set()

    def traffic(protocol, x):
        while not stop.wait(0.005):
            outputs, version = infer(server, "rolling", {"x": x}, protocol)
            assert_close(outputs["y"], filtered(x, gain=version))
            seen.add((protocol, version))

    def reached(version):
        return any(client.done() for client in clients) or {(protocol, version) for protocol in PROTOCOLS} <= seen

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(traffic, protocol, image(1, 2, 64)) for protocol in PROTOCOLS]
        try:
            wait_until(lambda: reached(1), server)
            add(server, graphs.write_filter(tmp_path / "rolling.onnx", gain=2))
            wait_until(lambda: reached(2) and "unloaded 'rolling' version 1" in server.log.read_text(), server)
        finally:
            stop.set()
    for client in clients:
        client.result()
    assert {version for _, version in seen} == {1, 2}


def test_a_repository_from_the_first_release_still_loads(server, tmp_path):
    fixtures = ROOT / "tests/fixtures/v1"
    shutil.move(shutil.copytree(fixtures / "triton/stored", tmp_path / "stored"), server.log.with_name("models"))
    with connect(server) as client:
        wait_until(lambda: client.is_model_ready("stored"), server)
    stored = np.load(fixtures / "onnx/dynamic.npz")
    assert_close(infer(server, "stored", {"x": stored["input"]})[0]["output"], stored["output"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_benchmark_checks_every_answer(server, protocol):
    images = [image(1, 3, 16, 16) for _ in range(2)]
    expected = list(map(restored, images))
    case = Case(protocol, 4, lambda: remote(server, protocol))
    case.run(images, expected, 20)
    assert len(case.latencies) == 20
    assert resident_mebibytes(server) > 50
    with pytest.raises(RuntimeError, match="wrong answer"):
        case.run(images, expected[::-1], 4)


def test_the_client_in_the_documentation(server, tmp_path, monkeypatch):
    (example,) = re.findall(r"```python notest\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)
    assert "127.0.0.1:8001" in example
    monkeypatch.chdir(tmp_path)
    pixels = RANDOM.integers(256, size=(30, 50, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("blurred.png")
    exec(example.replace("127.0.0.1:8001", server.grpc), {})
    expected = restored(pixels.transpose(2, 0, 1)[None] / np.float32(255))[0].transpose(1, 2, 0).clip(0, 1) * 255
    assert np.abs(np.asarray(Image.open("restored.png")) - expected).max() < 0.51
