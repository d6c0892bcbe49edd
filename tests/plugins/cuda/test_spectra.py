import weakref

import pytest
import torch

from blockwave.plugins.cuda import _spectra
from blockwave.plugins.cuda._cufft import Cufft
from blockwave.plugins.cuda._plan import Problem
from blockwave.plugins.cuda._spectra import Spectra

WEIGHT = torch.ones(1, 1, 3)


def spectrum_at(spectra, length, capturing=False):
    """A weak reference, which lives as long as the cache keeps the spectrum."""
    problem = Problem((1, 1, length), (1, 1, 3), (0, 0), 1, True, torch.float32, torch.device("cpu"))
    return weakref.ref(spectra.get(Cufft(problem), WEIGHT, capturing)[0])


@pytest.mark.parametrize(("limit", "value"), [("_CACHED_SPECTRA", 2), ("_CACHED_BYTES", 1000)])
def test_least_recent_spectrum_goes(monkeypatch, limit, value):
    monkeypatch.setattr(_spectra, limit, value)
    spectra = Spectra()
    first, second, again, third = (spectrum_at(spectra, length) for length in (100, 80, 100, 120))
    assert first() is again() is not None
    assert second() is None
    assert third() is not None


def test_spectrum_that_a_graph_reads_is_never_evicted():
    spectra = Spectra()
    warm = spectrum_at(spectra, 100)
    assert spectrum_at(spectra, 100, capturing=True)() is warm()
    others = [spectrum_at(spectra, length) for length in range(200, 8000, 200)]
    assert others[0]() is None
    assert spectrum_at(spectra, 100)() is warm() is not None


def test_spectrum_that_was_only_recorded_is_not_kept():
    spectra = Spectra()
    assert spectrum_at(spectra, 100, capturing=True)() is None
