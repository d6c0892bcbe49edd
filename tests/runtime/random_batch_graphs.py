"""Random graphs that move the batch axis about, and as often as not work across it."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper

BATCH, LENGTH = "batch", "length"


class RandomGraph:
    """A chain of nodes on x, of shape (batch, 6, length). `axes` lists the factors of each axis of the last `value`."""

    def __init__(self, random, steps):
        self.random, self.nodes, self.constants = random, [], []
        self.value, self.axes, self.earlier = "x", [[BATCH], [2, 3], [LENGTH]], []
        changes = [getattr(self, name) for name in dir(self) if name.startswith("_with_")]
        for _ in range(steps):
            self.earlier.append((self.value, [list(axis) for axis in self.axes]))
            step = random.choice([self._reshape, self._transpose]) if random.random() < 0.4 else random.choice(changes)
            step(random.randrange(len(self.axes)))

    def models(self):
        """One for each guess at which factors of its axis lie ahead of the batch."""
        axis = next((index for index, factors in enumerate(self.axes) if BATCH in factors), None)
        if axis is None:
            yield self._model(self.op("Add", self.op("ReduceMax", self.value, keepdims=0), "x"))
            return
        others = [factor for factor in self.axes[axis] if factor != BATCH]
        subsets = [[f for i, f in enumerate(others) if bits >> i & 1] for bits in range(2 ** len(others))]
        for ahead in dict.fromkeys(tuple(sorted(subset, key=str)) for subset in subsets):
            before = [*(factor for factors in self.axes[:axis] for factor in factors), *ahead]
            split = self.op("Reshape", self.value, self.sizes([before, [BATCH], [-1]]))
            yield self._model(self.op("Transpose", split, perm=[1, 0, 2]))

    def _model(self, output):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [BATCH, 6, LENGTH])
        y = helper.make_tensor_value_info(output, TensorProto.FLOAT, [BATCH, None, None])
        needed, nodes = {output}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.insert(0, node)
        graph = helper.make_graph(nodes, "random", [x], [y], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)

    def op(self, kind, *inputs, outputs=1, **attributes):
        """Returns the last output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        results = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[-1]

    def _constant(self, value):
        array = np.asarray(value)
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array.astype("f") if array.dtype.kind == "f" else array, name))
        return name

    def size(self, factors):
        size = self._constant([math.prod(factor for factor in factors if isinstance(factor, int))])
        for factor in factors:
            if isinstance(factor, str):
                size = self.op("Mul", size, self.op("Gather", self.op("Shape", "x"), [0 if factor == BATCH else 2]))
        return size

    def sizes(self, axes):
        return self.op("Concat", *map(self.size, axes), axis=0)

    def apply(self, kind, *inputs, **attributes):
        self.value = self.op(kind, self.value, *inputs, **attributes)

    def _indices(self, axis):
        return self.op("Range", 0, self.op("Squeeze", self.size(self.axes[axis])), 1)

    def _along(self, vector, axis):
        return self.op("Reshape", vector, [-1 if index == axis else 1 for index in range(len(self.axes))])

    def _reshape(self, _):
        factors = [factor for axis in self.axes for factor in axis]
        if self.random.random() < 0.3:
            self.random.shuffle(factors)
        cuts = sorted(self.random.choices(range(len(factors) + 1), k=self.random.randint(1, 3)))
        self.axes = [factors[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        open_axis = self.random.randrange(2 * len(self.axes))
        self.apply("Reshape", self.sizes([[-1] if i == open_axis else axis for i, axis in enumerate(self.axes)]))

    def _transpose(self, _):
        order = self.random.sample(range(len(self.axes)), len(self.axes))
        self.axes = [self.axes[axis] for axis in order]
        self.apply("Transpose", perm=order)

    def _with_flatten(self, axis):
        self.axes = [[factor for part in parts for factor in part] for parts in (self.axes[:axis], self.axes[axis:])]
        self.apply("Flatten", axis=axis)

    def _with_softmax(self, axis):
        self.apply("Softmax", axis=axis - len(self.axes))

    def _with_running_sum(self, axis):
        self.apply("CumSum", axis)

    def _with_statistic(self, axis):
        self.apply("Sub", self.op(self.random.choice(["ReduceMean", "ReduceSum", "ReduceL1"]), self.value, [axis]))

    def _with_reduction(self, axis):
        self.axes[axis] = []
        self.apply("ReduceSum", [axis])

    def _with_layer_norm(self, axis):
        self.apply("LayerNormalization", self.op("Expand", 2.0, self.sizes(self.axes[axis:])), axis=axis, epsilon=1.0)

    def _with_earlier_value(self, _):
        value, axes = self.random.choice(self.earlier)
        if sorted(map(str, sum(axes, []))) == sorted(map(str, sum(self.axes, []))):  # noqa: RUF017
            self.apply("Add", self.op("Reshape", value, self.op("Shape", self.value)))

    def _with_flip(self, axis):
        self.apply("Slice", [-1], [-(2**62)], [axis], [-1])

    def _with_roll(self, axis):
        cut = self.size(self.random.sample(self.axes[axis], self.random.randint(0, len(self.axes[axis]))))
        parts = [self.op("Slice", self.value, *edges, [axis]) for edges in ((cut, [2**62]), ([0], cut))]
        self.value = self.op("Concat", *parts, axis=axis)

    def _with_shift(self, axis):
        self.apply("Pad", [pad * (index == axis) for pad in (1, -1) for index in range(len(self.axes))])

    def _with_doubling(self, axis):
        self.axes[axis] = [2, *self.axes[axis]]
        if self.random.random() < 0.5:
            self.apply("Concat", self.op("Sin", self.op("Tanh", self.value)), axis=axis)
        else:
            self.apply("Tile", [2 if index == axis else 1 for index in range(len(self.axes))])

    def _with_halving(self, axis):
        if 2 in self.axes[axis]:
            self.axes[axis] = list(self.axes[axis])
            self.axes[axis].remove(2)
            if self.random.random() < 0.5:
                self.apply("Split", axis=axis, num_outputs=2, outputs=2)
            else:
                self.apply("Slice", [1], [2**62], [axis], [2])

    def _with_size_as_number(self, axis):
        self.apply("Div", self.op("Cast", self.size(self.axes[axis]), to=TensorProto.FLOAT))

    def _with_positions(self, axis):
        self.apply("Add", self._along(self.op("Cast", self._indices(axis), to=TensorProto.FLOAT), axis))

    def _with_gather(self, axis):
        indices = self._indices(axis)
        self.apply("Gather", self.random.choice([indices, self.op("Div", indices, 2)]), axis=axis)

    def _with_gather_or_scatter_at_first(self, axis):
        zeros = self.op("Expand", 0, self.op("Shape", self.value))
        if self.random.random() < 0.5:
            self.apply("GatherElements", zeros, axis=axis)
        else:
            self.apply("ScatterElements", zeros, self.value, axis=axis, reduction="add")

    def _with_attention(self, _):
        order = [*range(len(self.axes) - 2), len(self.axes) - 1, len(self.axes) - 2]
        bounded = self.op("Tanh", self.value)
        scores = self.op("MatMul", bounded, self.op("Transpose", bounded, perm=order))
        self.value = self.op("MatMul", scores, bounded)

    def _with_pooling(self, _):
        if len(self.axes) > 2:
            rank = len(self.axes) - 2
            self.apply("AveragePool", kernel_shape=[3] * rank, pads=[1] * (2 * rank))

    def _with_resize(self, _):
        self.axes[-1] = [*self.axes[-1], 2]
        self.apply("Resize", "", [1.0] * (len(self.axes) - 1) + [2.0], mode=self.random.choice(["nearest", "linear"]))

    def _with_scan(self, axis):
        item, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("item", "result"))
        body = helper.make_graph([helper.make_node("Softmax", ["item"], ["result"])], "body", [item], [result])
        backwards = [self.random.randrange(2)]
        self.apply(
            "Scan", body=body, num_scan_inputs=1,
            scan_input_axes=[axis], scan_output_axes=[axis], scan_input_directions=backwards,
        )  # fmt: skip
