"""The `blockwave` command."""

from blockwave.cli._main import main

__all__ = ["main"]
