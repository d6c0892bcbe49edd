"""Part of step 2: merges the arms of a model's branches on sizes, so that one graph is the model on both sides."""

from blockwave.export.branches._merging import merging_branches, taking_both_ways

__all__ = ["merging_branches", "taking_both_ways"]
