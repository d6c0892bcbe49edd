"""The command group, and the one place where errors become messages and exit codes."""

import os
import signal
from typing import Any

import click

from blockwave import __version__
from blockwave._errors import BlockwaveError, InputError, UnavailableError, summarize
from blockwave.cli import _bench, _build, _deploy, _doctor, _export, _optimize, _report, _run, _triton, _validate
from blockwave.cli._console import ExitCode, complain


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        # A scheduler's request to stop clears up as Ctrl-C does.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        context.call_on_close(lambda: signal.signal(signal.SIGTERM, before))
        try:
            return super().invoke(context)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            complain("interrupted")
            context.exit(ExitCode.INTERRUPTED)
        except Exception as error:
            if os.environ.get("BLOCKWAVE_DEBUG"):
                raise
            unforeseen = f"{type(error).__name__}: {summarize(error)} (BLOCKWAVE_DEBUG=1 shows where)"
            complain(str(error) if isinstance(error, BlockwaveError) else unforeseen)
            codes: dict[type, int] = {InputError: ExitCode.BAD_INPUT, UnavailableError: ExitCode.UNAVAILABLE}
            context.exit(codes.get(type(error), ExitCode.FAILED))

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        module.command
        for module in (_deploy, _export, _build, _validate, _run, _bench, _optimize, _triton, _report, _doctor)
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="blockwave")
def main() -> None:
    """Take a PyTorch model to ONNX Runtime and TensorRT, and prove that it computes the same."""
