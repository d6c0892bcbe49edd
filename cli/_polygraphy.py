"""Installed copies name this module as their Polygraphy entry point, so it must stay."""

from blockwave.cli.polygraphy import argument_groups

__all__ = ["argument_groups"]
