"""Has the trace repeated, until each branch on a size is either merged or known not to merge."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from blockwave.errors import BlockwaveError, InputError
from blockwave.export.branches import _forks
from blockwave.export.branches._choices import Choices
from blockwave.export.branches._questions import Refused, Trace
from blockwave.export.branches._source import Reach, Site, branch_rewrite
from blockwave.export.recompiling import current_recompiler
from blockwave.export.shapes import LARGEST_SIZE, AxisRequest
from blockwave.torch_internals import size_formula

_LOG = logging.getLogger("blockwave.export")
_Result = TypeVar("_Result")
_active: ContextVar["tuple[Branches, Sequence[AxisRequest]] | None"] = ContextVar("branches", default=None)


class _TraceAgainError(Exception):
    """The code has changed, so the trace is repeated."""


class Branches:
    """The branches of one export's model."""

    def __init__(self) -> None:
        self._sites: dict[Site, Reach] = {}
        self._merging, self._rewrote = True, False

    def merged_if_possible(self, export: Callable[[], None]) -> None:
        """An arm that the example does not take may hold something that does not export."""
        try:
            export()
        except BlockwaveError as error:
            if not self._rewrote:
                raise
            _LOG.info("the model's branches on sizes stay as the example takes them, since otherwise: %s", error)
            self._merging = False
            export()

    @contextmanager
    def merging(self, requests: Sequence[AxisRequest]) -> Iterator[None]:
        """For the traces that call the model through `taking_both_ways`."""
        token = _active.set((self, requests) if self._merging else None)
        try:
            yield
        finally:
            _active.reset(token)

    @contextmanager
    def run(self, trace: Trace) -> Iterator[None]:
        recompiler = current_recompiler()
        assert recompiler is not None
        changes = recompiler.changes
        try:
            with trace.answering():
                yield
            failed = [site for site, checks in trace.checks.items() if not all(check() for check in checks)]
        except Refused as refusal:
            _LOG.debug("cannot merge the branch at %s:%d", *refusal.args[0], exc_info=refusal)
            failed = [refusal.args[0]]
        if recompiler.changes == changes:  # otherwise the failure may be the signal to trace again
            new = {site: Reach.ARMS for site in trace.guarded if site not in self._sites}
            new |= {site: Reach(min(self._sites[site] + 1, Reach.NOTHING)) for site in failed}
            if failed and all(self._sites[site] is Reach.NOTHING for site in failed):
                raise InputError("a branch on a size at {}:{} cannot be merged".format(*failed[0]))
            self._sites |= new
            for file in {file for file, _ in new}:
                lines = {line: reach for (other, line), reach in self._sites.items() if other == file}
                self._rewrote |= recompiler.apply(file, branch_rewrite(file, lines, _forks))
            recompiler.changes += bool(failed)
        if recompiler.changes != changes:
            raise _TraceAgainError


def taking_both_ways(call: Callable[..., _Result], model: nn.Module, inputs: Sequence[Tensor]) -> _Result:
    """`call(model, inputs)`, in a trace."""
    branches, requests = _active.get() or (None, ())
    asked = {}
    for request in requests:
        size: Any = inputs[request.input].shape[request.axis]
        if isinstance(size, torch.SymInt) and size_formula(size).is_Symbol:
            asked[size_formula(size)] = size, range(request.minimum or 1, (request.maximum or LARGEST_SIZE) + 1)
    if branches is None or not asked:
        return call(model, inputs)
    with branches.run(Trace(Choices(asked))):
        return call(model, inputs)
