"""Proves from a graph's structure that each row of a batch gets the result that it would get alone."""

from blockwave.runtime.triton_server.rows._conditions import conditions_ignore_batch
from blockwave.runtime.triton_server.rows._proof import why_rows_may_mix

__all__ = ["conditions_ignore_batch", "why_rows_may_mix"]
