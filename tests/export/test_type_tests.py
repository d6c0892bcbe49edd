"""A symbolic number answers a test of its type, or of its identity with True, as the plain number would."""

import importlib
import sys
import warnings

import pytest
import torch

from blockwave import InputError
from blockwave.export import export
from blockwave.runtime import load
from tests.support import Function

ANY_LENGTH = ({0: torch.export.Dim("n", min=2, max=9)},)


def exported(function, path, dynamic_shapes=ANY_LENGTH):
    export(Function(function), (torch.ones(5),), path, dynamic_shapes)
    assert sys.getprofile() is None
    return load(path)


def test_type_of_a_size_in_a_helper_that_sees_no_tensor(onnx_path, tmp_path, monkeypatch):
    (tmp_path / "size_helpers.py").write_text("def pair(n):\n    return (n, n) if type(n) is int else (1, 1)\n")
    monkeypatch.syspath_prepend(tmp_path)
    pair = importlib.import_module("size_helpers").pair
    code = pair.__code__

    def scaled(x):
        return x * sum(pair(len(x))) * {float: 10}.get(type(x.shape[0] / 2), 1)

    assert exported(scaled, onnx_path).run(torch.ones(3))[0].tolist() == [60] * 3
    assert pair.__code__ is code


def test_type_of_an_item_at_a_fixed_size(onnx_path):
    def scaled(x):
        total = x.sum().item()
        return x * total if isinstance(total, float) and type(total) is float else -x

    assert exported(scaled, onnx_path, None).run(torch.full((5,), 2.0))[0].tolist() == [20] * 5


@pytest.mark.thorough
def test_type_of_an_attribute_and_a_cond_in_the_same_function(onnx_path):
    class Sized:
        doubles = True

        def __call__(self, x):
            self.n = x.shape[0]
            x = x * 5 if type(self.n) is int and self.doubles is True else -x
            return torch.cond(x.sum() > 0, lambda x: x * 2 if self.doubles is True else x * 3, lambda x: x - 1, (x,))

    assert exported(lambda x: Sized()(x), onnx_path).run(torch.ones(3))[0].tolist() == [10] * 3


def by_identity(x, flag):
    return x * 2 if flag is True else -x


def by_match(x, flag):
    match flag:
        case True:
            return x * 2
    return -x


def by_type(x, flag):
    factor = 2 if flag else 0.5
    return x * 2 if type(factor) is int else -x


@pytest.mark.parametrize("choose", [by_identity, by_match, by_type])
def test_each_side_is_right_or_refused(onnx_path, choose):
    with warnings.catch_warnings(record=True, action="always") as caught:
        session = exported(lambda x: choose(x, x.shape[0] > 3), onnx_path)
    assert session.run(torch.ones(6))[0].tolist() == [2] * 6
    with pytest.raises(InputError):
        session.run(torch.ones(3))
    assert f"at {__file__}:" in str(caught[-1].message)
