"""The native library trusts nothing in a file: each node gives the right result, or an error."""

import os

import numpy as np
import onnx
import pytest
from onnx import helper

from blockwave.plugins import cpu
from tests.plugins.conformance import assert_is_conv, normal
from tests.support import stock_session

LIBRARY = os.environ.get("BLOCKWAVE_TEST_LIBRARY") or cpu.library_path()
EXTREMES = [-(2**63), -(2**31), -1, 0, 2**31 + 1, 2**32, 2**62, 2**63 - 1]


def run(x, w, **attributes):
    """With no definition and no shapes, so that nothing is checked before the library sees it."""
    node = helper.make_node("FftConv", ["x", "w"], ["y"], domain="ai.blockwave")
    for name, value in attributes.items():
        node.attribute.append(
            helper.make_attribute(name, value, attr_type=onnx.AttributeProto.INTS if value == [] else None)
        )
    x_info, w_info, y_info = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xwy")
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.blockwave", 1)]
    model = helper.make_model(
        helper.make_graph([node], "g", [x_info, w_info], [y_info]), opset_imports=opsets, ir_version=10
    )
    return stock_session(model, LIBRARY).run(None, {"x": x, "w": w})[0]


def is_valid(x, w, pads, group):
    rank = len(x) - 2
    if not (1 <= rank <= 3 and len(w) == len(x) and len(pads) == 2 * rank and all(0 <= pad < 100 for pad in pads)):
        return False
    fits = all(x[2 + i] + pads[i] + pads[rank + i] >= w[2 + i] for i in range(rank))
    return fits and min(*x[1:], *w, group) >= 1 and w[0] % group == 0 and x[1] == w[1] * group


def test_seeded_malformed_nodes():
    random, refused = np.random.default_rng(0), 0
    for _ in range(400):
        rank, group = random.integers(1, 4), int(random.integers(1, 3))
        x, w = [1, group, *random.integers(3, 9, rank)], [group, 1, *random.integers(1, 4, rank)]
        pads, groups = random.integers(0, 3, 2 * rank).tolist(), [group]
        for _ in range(random.integers(1, 3)):
            victim = [x, w, pads, groups][random.integers(4)]
            action = random.integers(4) if victim is not groups else 0
            if action == 2 and victim:
                victim.pop()
            elif action == 3:
                victim.append(1)
            elif victim:
                choices = [0, 1, 2, 3, 30] if victim is x or victim is w else [*EXTREMES, 1, 2, 3]
                victim[random.integers(len(victim))] = choices[random.integers(len(choices))]
        arrays = normal(x), normal(w)
        if not is_valid(x, w, pads, groups[0]):
            with pytest.raises(Exception, match=r"X is \["):
                run(*arrays, pads=pads, group=groups[0])
            refused += 1
        elif x[0]:
            assert_is_conv(run(*arrays, pads=pads, group=groups[0]), *arrays, pads, groups[0])
    assert 200 < refused < 390


@pytest.mark.parametrize(
    ("x", "pads", "message"),
    [((1, 1, 4, 4), [2**31] * 4, r"over 2\^36 elements"), ((0, 1, 2**31 + 1, 1), [0] * 4, r"longer than 2\^31")],
)
def test_past_a_limit(x, pads, message):
    with pytest.raises(Exception, match=message):
        run(np.zeros(x, np.float32), normal((1, 1, 1, 1)), pads=pads, group=1)


@pytest.mark.parametrize("attributes", [{"pads": "11"}, {"pads": [1.0, 1.0]}, {"group": 2.0}, {"group": [2]}])
def test_attribute_of_the_wrong_type_is_not_taken_for_an_absent_one(attributes):
    with pytest.raises(Exception, match=r"(pads|group) must"):
        run(normal((1, 1, 9)), normal((1, 1, 3)), **attributes)


def test_absent_attributes_have_convs_defaults():
    x, w = normal((1, 2, 9)), normal((1, 2, 3))
    assert_is_conv(run(x, w), x, w, [0, 0], 1)
