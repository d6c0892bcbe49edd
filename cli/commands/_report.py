from pathlib import Path

import click

from blockwave.cli import options


@click.command("report")
@click.argument("file", type=options.FILE)
def command(file: Path) -> None:
    """Show a report.json again, and exit as deploy did."""
    from blockwave.cli.commands._deployment_report import DeploymentReport

    record = DeploymentReport.read(file)
    record.show()
    click.get_current_context().exit(record.exit_code)
