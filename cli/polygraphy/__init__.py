"""The Polygraphy extension.

Every `polygraphy` command loads this, whatever its model, so it imports nothing heavy. `runners` and `handover` do.
"""

from blockwave.cli.polygraphy._entry_point import argument_groups

__all__ = ["argument_groups"]
