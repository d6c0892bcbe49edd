"""Set up Triton Inference Server for a CPU, with no torch, as FOLDER/bin/tritonserver.

The server comes from nvidia-pytriton, and runs the blockwave that runs this script.
"""

import argparse
import fcntl
import importlib.util
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import blockwave

DEFAULT_FOLDER = Path(__file__).resolve().parents[1] / ".venv-server"
REQUIREMENTS = Path(__file__).with_name("serve-requirements.txt")
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_LEAST_GLIBC = (2, 35)


def obstacle() -> str | None:
    """Why the server cannot run on this machine, if it cannot."""
    library, version = platform.libc_ver()
    if sys.platform != "linux" or library != "glibc" or tuple(map(int, version.split(".")[:2])) < _LEAST_GLIBC:
        return "nvidia-pytriton needs Linux with glibc 2.35 or later"
    if sys.version_info >= (3, 13):
        return "nvidia-pytriton needs NumPy 1, and so Python 3.12 or earlier"
    if not Path(sysconfig.get_config_var("LIBDIR"), f"libpython{_PYTHON}.so.1.0").exists():
        return f"nvidia-pytriton needs the shared library libpython{_PYTHON}.so.1.0, which this Python lacks"
    return None


def prepare(folder: Path = DEFAULT_FOLDER) -> Path:
    """Return the `tritonserver` command. Packages are installed again only when their pins change."""
    folder = folder.resolve()
    packages = folder / f"lib/python{_PYTHON}/site-packages"
    if folder.exists() and any(folder.iterdir()) and not (folder / "lock").exists():
        sys.exit(f"{folder} is not empty, and is not a server's environment")
    folder.mkdir(parents=True, exist_ok=True)
    # Test processes run side by side.
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp, wanted = folder / "installed", f"{sys.base_prefix} {sys.version}\n{REQUIREMENTS.read_text()}"
        if not stamp.exists() or stamp.read_text() != wanted:
            stamp.unlink(missing_ok=True)
            _install(folder)
            stamp.write_text(wanted)
        _link_blockwave(packages / "blockwave")
        return _write_launcher(folder, packages)


def _install(folder: Path) -> None:
    print(f"Installing Triton Inference Server in {folder}", file=sys.stderr, flush=True)
    for old in ("bin", "lib", "backends"):
        shutil.rmtree(folder / old, ignore_errors=True)
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-q", "--no-deps", "--no-compile", "-r", REQUIREMENTS], check=True)
    server = next(folder.glob("lib/*/site-packages/pytriton/tritonserver"))
    shutil.copytree(server / "backends/python", folder / "backends/python")
    shutil.copy(server / f"python_backend_stubs/{_PYTHON}/triton_python_backend_stub", folder / "backends/python")


def _folder_of(package: str) -> Path:
    return Path(importlib.util.find_spec(package).origin).parent


def _parts_of_blockwave() -> dict[str, Path]:
    """What the server needs in its blockwave folder, by name. An editable install keeps these in three places."""
    parts = {path.name: path for path in _folder_of("blockwave").iterdir() if path.name != "__pycache__"}
    parts |= {name: _folder_of(f"blockwave.{name}") for name in ("plugins", "runtime")}
    for folder in blockwave.__path__:
        if Path(folder, "lib").is_dir():
            parts.setdefault("lib", Path(folder, "lib"))
    return parts


def _link_blockwave(package: Path) -> None:
    """Links never go stale, and spare compiling the native kernel a second time."""
    wanted = _parts_of_blockwave()
    package.mkdir(exist_ok=True)
    for link in filter(Path.is_symlink, package.iterdir()):
        if link.readlink() != wanted.get(link.name):
            link.unlink()
    for name, target in wanted.items():
        if not (package / name).is_symlink():
            (package / name).symlink_to(target)


def _write_launcher(folder: Path, packages: Path) -> Path:
    # With no libpython to find, the server hangs instead of failing.
    libraries = f"{packages / 'nvidia_pytriton.libs'}:{sysconfig.get_config_var('LIBDIR')}"
    server = [packages / "pytriton/tritonserver/bin/tritonserver", f"--backend-directory={folder / 'backends'}"]
    unused = [f"--allow-{service}=false" for service in ("gpu-metrics", "vertex-ai", "sagemaker")]
    lines = [
        "#!/bin/sh",
        # The back end takes the environment of the first Python on PATH.
        f'export PATH={shlex.quote(str(folder / "bin"))}:"$PATH"',
        f'export LD_LIBRARY_PATH={shlex.quote(libraries)}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"',
        f'exec {shlex.join(map(str, [*server, *unused]))} "$@"',
    ]
    staged = folder / "bin/tritonserver.new"
    staged.write_text("\n".join(lines) + "\n")
    staged.chmod(0o755)
    return staged.replace(folder / "bin/tritonserver")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_FOLDER)
    folder = parser.parse_args().folder
    if reason := obstacle():
        sys.exit(reason)
    print(prepare(folder))


if __name__ == "__main__":
    main()
