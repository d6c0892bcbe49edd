from pathlib import Path

import click

from blockwave.cli import _options


@click.command("report")
@click.argument("file", type=_options.FILE)
def command(file: Path) -> None:
    """Show a report.json again, and exit as deploy did."""
    from blockwave.cli._record import Record

    record = Record.read(file)
    record.show()
    click.get_current_context().exit(record.exit_code)
