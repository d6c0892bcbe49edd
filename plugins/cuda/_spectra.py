"""The spectra of one constant weight, for the plans that have run lately or in a captured graph."""

from collections import OrderedDict
from collections.abc import Hashable

import torch
from torch import Tensor

from blockwave.plugins.cuda._plan import Plan, Spectrum

_CACHED_SPECTRA = 16
_CACHED_BYTES = 1 << 30


class Spectra:
    def __init__(self) -> None:
        self._recent: OrderedDict[Hashable, tuple[Spectrum, torch.Stream | None]] = OrderedDict()
        # Nothing says when a graph is destroyed, so these stay.
        self._captured: dict[Hashable, Spectrum] = {}

    def get(self, plan: Plan, weight: Tensor, capturing: bool) -> Spectrum:
        key = plan.method, plan.tiling.lengths
        if capturing and key in self._recent:
            self._captured[key], _ = self._recent.pop(key)
        if key in self._captured:
            return self._captured[key]
        if capturing:
            return plan.spectrum(weight)  # only recorded, so there is no result to keep
        if key not in self._recent:
            stream = torch.cuda.current_stream(weight.device) if weight.is_cuda else None
            self._recent[key] = plan.spectrum(weight), stream
            self._evict(stream)
        self._recent.move_to_end(key)
        return self._recent[key][0]

    def _evict(self, stream: torch.Stream | None) -> None:
        while len(self._recent) > 1 and (
            len(self._recent) > _CACHED_SPECTRA
            or sum(part.nbytes for spectrum, _ in self._recent.values() for part in spectrum) > _CACHED_BYTES
        ):
            _, (_spectrum, owner) = self._recent.popitem(last=False)
            # Its memory goes back to the stream that made it, which would not wait for this one's reads.
            if stream is not None and owner != stream:
                stream.synchronize()
