"""Check that the development environment resolves under the pins, with the published torch.

That torch pins NVIDIA's toolkit exactly, and the CUDA compiler is a part of it. A CPU-only build pins none
of it, so an install that uses one hides a conflict. Only metadata is downloaded, and nothing is installed.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("constraints", nargs="?", type=Path, default=ROOT / "constraints.txt")
    constraints = parser.parse_args().constraints
    pin = re.search(r"^torch==(\S+)", constraints.read_text(), re.MULTILINE)
    if pin is None:
        sys.exit(f"{constraints} does not pin torch")
    # Unlike ==, this does not match a local version such as +cpu.
    published_torch = f"torch==={pin[1]}"

    command = [sys.executable, "-m", "uv", "pip", "compile", "--python", sys.executable, "--system-certs"]
    command += ["--constraints", constraints, "--extra=dev", "--extra=rtx", "--extra=bench"]
    command += [ROOT / "pyproject.toml", ROOT / "examples/whisper/requirements.txt", "-"]
    result = subprocess.run(command, input=published_torch, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{constraints} does not resolve with {published_torch}:\n{result.stderr}")
    print(f"The pins resolve with {published_torch}")


if __name__ == "__main__":
    main()
