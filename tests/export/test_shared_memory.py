"""Tensors that share their memory with a NumPy array, or through `.data`."""

import inspect

import numpy as np
import pytest
import torch

from blockwave import InputError
from blockwave.export import export
from blockwave.runtime import load
from tests.reference import assert_close
from tests.support import Function

KEPT = np.zeros(3, np.float32)


def writes_the_tensor(x):
    array = np.zeros(3, np.float32)
    torch.from_numpy(array)[1:] = x[1:]
    return x * array.sum()


def writes_one_of_two_tensors(x):
    first, second = map(torch.as_tensor, [np.zeros(3, np.float32)] * 2)
    first += x
    return second


def writes_after_numpy(x):
    array = (total := torch.zeros(3)).numpy()
    total += x
    return x * array.sum()


def writes_the_array(x):
    y = x * (gains := torch.from_numpy(array := np.ones(3, np.float32)))
    y = (array.fill(2), y + gains)[1]
    return y.sum()


def writes_what_outlives_the_call(x):
    total = torch.from_numpy(KEPT)
    total += x
    return total


@pytest.mark.parametrize(
    "function",
    [writes_the_tensor, writes_one_of_two_tensors, writes_after_numpy, writes_the_array, writes_what_outlives_the_call],
)
def test_change_that_a_trace_would_miss_is_refused(function, onnx_path):
    line = inspect.getsourcelines(function)[1] + 2
    with pytest.raises(InputError, match=f"{__file__}:{line}: .*shares its memory with a NumPy array"):
        export(Function(function), (torch.rand(3),), onnx_path)


def test_changes_that_a_trace_follows(onnx_path):
    def forward(x):
        scratch = np.ones(3, np.float32)
        for _ in range(2):
            scratch *= 2
            array = np.ones((3, 3), np.float32)
            product = torch.from_numpy(array)
            product *= x
            x = product + torch.tensor(scratch)
        x.data = x.data.t()
        return x + 1

    export(Function(forward), (torch.rand(3, 3),), onnx_path)
    assert_close(load(onnx_path).run(x := torch.rand(3, 3))[0], forward(x))


def test_weight_whose_data_changes_on_every_call(onnx_path):
    def forward(x, gain):
        gain.data = gain.data / 2
        return x * gain

    with pytest.warns(UserWarning, match="changes 'gain' on every call"):
        export(Function(forward, gain=torch.ones(3)), (torch.rand(3),), onnx_path)
