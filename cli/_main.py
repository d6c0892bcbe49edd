"""The command group, and the one place where errors become messages and exit codes."""

import os
import signal
from typing import Any

import click

from blockwave import __version__
from blockwave.cli.commands import COMMANDS
from blockwave.cli.console import ExitCode, plain_warnings, print_error
from blockwave.errors import BlockwaveError, InputError, InternalError, UnavailableError, internal_error, summarize


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        # SIGTERM then clears up as Ctrl-C does.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        context.call_on_close(lambda: signal.signal(signal.SIGTERM, before))
        try:
            with plain_warnings():
                return super().invoke(context)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            print_error("interrupted")
            context.exit(ExitCode.INTERRUPTED)
        except Exception as error:
            if os.environ.get("BLOCKWAVE_DEBUG"):
                raise
            failure = error if isinstance(error, BlockwaveError) else _unforeseen(error)
            print_error(
                f"{failure} (BLOCKWAVE_DEBUG=1 shows where)" if isinstance(failure, InternalError) else str(failure)
            )
            context.exit(_exit_code(failure))

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


def _unforeseen(error: Exception) -> BlockwaveError:
    if isinstance(error, OSError | MemoryError):
        return BlockwaveError(summarize(error))
    return internal_error("the command failed", error)


def _exit_code(error: BlockwaveError) -> ExitCode:
    if isinstance(error, InputError):
        return ExitCode.BAD_INPUT
    return ExitCode.UNAVAILABLE if isinstance(error, UnavailableError) else ExitCode.FAILED


@click.group(
    cls=_Commands,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="blockwave")
def main() -> None:
    """Take a PyTorch model to ONNX Runtime and TensorRT, and prove that it computes the same."""
