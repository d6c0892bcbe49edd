"""Models that blockwave 0.1.0 pickled name this module."""

from blockwave.models.restore import Restore

__all__ = ["Restore"]
