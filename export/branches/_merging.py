"""Has the trace repeated, until each branch on a size is either merged or known not to merge."""

import functools
import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, ParamSpec

import torch
from torch import Tensor

import blockwave.export.branches._forks as forks
from blockwave.errors import BlockwaveError, InputError
from blockwave.export.branches._choices import Choices
from blockwave.export.branches._crops import CROPS, CropMode
from blockwave.export.branches._plain_numbers import passing_as_plain_numbers
from blockwave.export.branches._questions import Refused, Trace
from blockwave.export.branches._source import Reach, Site, branch_rewrite
from blockwave.export.branches._type_tests import rewriting_type_tests
from blockwave.export.recompiling import current_recompiler
from blockwave.export.shapes import LARGEST_SIZE, AxisRequest
from blockwave.torch_internals import size_formula
from blockwave.trees import TreePath

_LOG = logging.getLogger("blockwave.export")
_Outputs = dict[TreePath, Tensor]
_Arguments = ParamSpec("_Arguments")


class _TraceAgainError(Exception):
    """The code has changed, so the trace is repeated."""


class _Branches:
    """Those of one export's model."""

    def __init__(self) -> None:
        self._sites: dict[Site, Reach] = {}
        self.are_rewritten = False
        self._watches_reads, self._copies_crops = False, True

    def run(self, trace: Trace, call: Callable[[], _Outputs]) -> _Outputs:
        recompiler = current_recompiler()
        assert recompiler is not None
        changes = recompiler.changes
        try:
            sharing = trace.sharing if self.are_rewritten or self._watches_reads else nullcontext()
            crops = CropMode(trace.sharing) if self._copies_crops else nullcontext()
            with trace.answering(), sharing, crops, passing_as_plain_numbers(trace.refused.append):
                outputs = call()
            trace.sharing.read(outputs.values())
        except Refused as refusal:
            _LOG.debug("cannot merge the branch at %s:%d", *trace.refused[0], exc_info=refusal)
        failed = trace.refused[:1] or trace.sharing.spoiled_sites()
        if CROPS in failed and recompiler.changes == changes:
            # A write may do no harm, but only a trace that watches the reads can tell.
            self._watches_reads, self._copies_crops = True, not self._watches_reads
            recompiler.changes += 1
        if recompiler.changes == changes:  # otherwise the failure may be another signal to trace again
            if any(self._sites.get(site, Reach.NOTHING) is Reach.NOTHING for site in failed):
                raise InputError("a branch on a size at {}:{} cannot be merged".format(*failed[0]))
            new = {site: Reach.ARMS for site in trace.guarded if site not in self._sites}
            new |= {site: Reach(self._sites[site] + 1) for site in failed}
            self._sites |= new
            for file in {file for file, _ in new}:
                lines = {line: reach for (other, line), reach in self._sites.items() if other == file}
                self.are_rewritten |= recompiler.apply(file, branch_rewrite(file, lines, forks))
            recompiler.changes += bool(failed)
        if recompiler.changes != changes:
            raise _TraceAgainError
        return outputs


_current: ContextVar[_Branches | None] = ContextVar("branches", default=None)


def merging_branches(export: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """An arm that the example does not take may hold something that does not export. Then nothing is merged."""

    @functools.wraps(export)
    def merged_if_possible(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        token = _current.set(branches := _Branches())
        try:
            return export(*args, **kwargs)
        except BlockwaveError as error:
            if not branches.are_rewritten:
                raise
            _LOG.info("following only the example's side of each branch on a size, since with both: %s", error)
        finally:
            _current.reset(token)
        return export(*args, **kwargs)

    return merged_if_possible


def taking_both_ways(
    requests: Sequence[AxisRequest], call: Callable[[], _Outputs], inputs: Sequence[Tensor]
) -> _Outputs:
    """Makes `call`, which gives the model `inputs` in a trace."""
    asked = {}
    for request in requests:
        size: Any = inputs[request.input].shape[request.axis]
        if isinstance(size, torch.SymInt) and size_formula(size).is_Symbol:
            asked[size_formula(size)] = size, range(request.minimum or 1, (request.maximum or LARGEST_SIZE) + 1)

    def watched_call() -> _Outputs:
        with rewriting_type_tests():
            return call()

    if asked and (branches := _current.get()):
        return branches.run(Trace(Choices(asked)), watched_call)
    with passing_as_plain_numbers(lambda site: None):  # only a merged number can be refused
        return watched_call()
