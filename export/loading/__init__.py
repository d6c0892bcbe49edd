"""Step 1, for the command line: makes a model from its name, and loads its checkpoint."""

from blockwave.export.loading._models import load_model

__all__ = ["load_model"]
