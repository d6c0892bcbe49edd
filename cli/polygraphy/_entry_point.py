"""What Polygraphy calls while it sets up its parser, for every tool."""

import sys
import traceback
from collections.abc import Sequence
from typing import Any

from blockwave.cli.polygraphy._arguments import SessionArgs, TorchArgs
from blockwave.cli.polygraphy._registration import register_plugin_if_needed


def argument_groups() -> list[Any]:
    register_plugin_if_needed(_command_line())
    return [SessionArgs(), TorchArgs()]


def _command_line() -> Sequence[str]:
    """Nothing has been parsed yet, and a program may have given `polygraphy.tools.main` words of its own."""
    for frame, _ in traceback.walk_stack(None):
        is_main = frame.f_code.co_name == "main" and frame.f_globals["__name__"].startswith("polygraphy.")
        if is_main and frame.f_locals.get("run_opts") is not None:
            return list(frame.f_locals["run_opts"])
    return sys.argv[1:]
