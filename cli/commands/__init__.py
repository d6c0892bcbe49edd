"""One module for each command. They import heavy libraries only when they run, so that `--help` is quick."""

from blockwave.cli.commands import (
    _bench,
    _build,
    _deploy,
    _doctor,
    _export,
    _optimize,
    _report,
    _run,
    _triton,
    _validate,
)

# In the order that `--help` lists them.
COMMANDS = [
    module.command
    for module in (_deploy, _export, _build, _validate, _run, _bench, _optimize, _triton, _report, _doctor)
]

__all__ = ["COMMANDS"]
