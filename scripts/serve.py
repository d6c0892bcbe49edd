"""Serve the demo model, `restore`, with Triton Inference Server on 127.0.0.1."""

import argparse
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from scripts.serve_environment import obstacle, prepare

HOST = "127.0.0.1"
_START_SECONDS, _STOP_SECONDS = 120, 30
# The server waits this long even for an idle connection.
_DRAIN_SECONDS = 3
_SERVICES = ("http", "grpc", "metrics")


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    http: str
    grpc: str
    metrics: str
    log: Path


def write_demo_repository(repository: Path) -> Path:
    """Returns the ONNX file that it serves."""
    import torch
    from torch.export import Dim

    from blockwave.export import export
    from blockwave.models.restore import trained_restore
    from blockwave.runtime.triton_server.repository import Settings, add_version

    sizes = {0: Dim("batch", max=8), 2: Dim("height", min=16, max=1080), 3: Dim("width", min=16, max=1920)}
    with tempfile.TemporaryDirectory() as folder:
        export(trained_restore(), (torch.rand(1, 3, 256, 256),), Path(folder, "restore.onnx"), {"x": sizes})
        return (
            add_version(Path(folder, "restore.onnx"), repository, settings=Settings(device="cpu")).folder / "model.onnx"
        )


def free_ports() -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in _SERVICES]


@contextmanager
def serving(
    command: str, log: Path, ports: Sequence[int] | None = None, server: Path | None = None
) -> Iterator[Server]:
    """Run a command that `blockwave triton` printed until the block ends, on free ports by default."""
    ports = ports or free_ports()
    folder = (server or prepare()).parent
    flags = shlex.join(f"--{service}-port={port}" for service, port in zip(_SERVICES, ports, strict=True))
    environment = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    with log.open("wb") as output:
        # In a session of its own, so that Ctrl-C does not reach the back end before the server stops it.
        process = subprocess.Popen(
            ["sh", "-c", f"exec env {command} {flags} --exit-timeout-secs={_DRAIN_SECONDS}"],
            stdout=output, stderr=subprocess.STDOUT, env=environment, start_new_session=True,
        )  # fmt: skip
    try:
        deadline = time.monotonic() + _START_SECONDS
        # Another server may hold the port, so the log must show that this one listens.
        while not (b"Started Metrics Service" in log.read_bytes() and _is_live(ports[0])):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start:\n{log.read_text(errors='replace')[-6000:]}")
            time.sleep(0.05)
        yield Server(process, *(f"{HOST}:{port}" for port in ports), log)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def process_tree(root: int) -> list[int]:
    """A process and its descendants, such as the server and its Python back ends."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    tree = [root]
    for pid in tree:  # the list grows as it is walked
        tree += [child for child, parent in parents.items() if parent == pid]
    return tree


def _is_live(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", "/v2/health/live")
        return connection.getresponse().status == 200
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/serve"), help="For the repository and the log.")
    parser.add_argument("--ports", type=int, nargs=3, default=[8000, 8001, 8002], metavar=("HTTP", "GRPC", "METRICS"))
    options = parser.parse_args()
    if reason := obstacle():
        sys.exit(f"{reason}; docs/serving.md shows how to use NVIDIA's container instead")
    from blockwave.runtime.triton_server.repository import server_command

    # So that `kill` stops the server too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    repository = options.out / "models"
    write_demo_repository(repository)
    command = server_command(repository)
    print(f"$ {command}", flush=True)
    try:
        with serving(command, options.out / "server.log", options.ports) as server:
            print(f"Serving 'restore' at {server.http} (HTTP) and {server.grpc} (gRPC). Ctrl-C stops it.", flush=True)
            sys.exit(f"the server stopped with status {server.process.wait()}; see {server.log}")
    except RuntimeError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
