"""FftConv's IPluginV3 and its creator. Importing this imports TensorRT; only running it imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from blockwave.errors import InputError
from blockwave.ops import DOMAIN, FFT_CONV, MAX_SPATIAL_AXES, conv_output_sizes
from blockwave.plugins.tensorrt.bindings import import_tensorrt
from blockwave.plugins.tensorrt.failures import recorded

if TYPE_CHECKING:
    from blockwave.plugins.cuda import Convolver, Memory

trt = import_tensorrt()

_DTYPES = {trt.float32: "float32", trt.float16: "float16", trt.bfloat16: "bfloat16"}
_FIELDS = tuple(FFT_CONV.attributes)


@dataclass(frozen=True)
class _Dimension:
    """A symbolic size of TensorRT's, with the arithmetic that the shape rule uses."""

    builder: Any
    expression: Any

    def __add__(self, number: int) -> "_Dimension":
        return self._combined(trt.DimensionOperation.SUM, self.builder.constant(number))

    def __sub__(self, other: "_Dimension") -> "_Dimension":
        return self._combined(trt.DimensionOperation.SUB, other.expression)

    def _combined(self, operation: Any, other: Any) -> "_Dimension":
        return _Dimension(self.builder, self.builder.operation(operation, self.expression, other))


class FftConvPlugin(trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime):  # type: ignore[misc,name-defined]
    def __init__(
        self, pads: Sequence[int], group: int, constant_weight: bool, memory_type: "type[Memory] | None" = None
    ) -> None:
        for base in FftConvPlugin.__bases__:
            base.__init__(self)
        self.plugin_name = FFT_CONV.name
        self.plugin_namespace = DOMAIN
        self.plugin_version = str(FFT_CONV.version)
        self.num_outputs = 1
        self.pads, self.group, self.constant_weight = tuple(pads), group, constant_weight
        self.memory_type = memory_type
        self._memory: Memory | None = None
        self._convolver: Convolver | None = None
        # A field only points at its array, so the arrays live as long as the plugin.
        self._field_values = [np.array(v, np.int32, ndmin=1) for v in (pads, group, constant_weight)]

    @recorded
    def get_capability_interface(self, capability: Any) -> "FftConvPlugin":
        return self

    @recorded
    def clone(self) -> "FftConvPlugin":
        return type(self)(self.pads, self.group, self.constant_weight, self.memory_type)

    @recorded
    def get_output_data_types(self, input_types: Sequence[Any]) -> list[Any]:
        if len(input_types) != 2 or input_types[0] != input_types[1] or input_types[0] not in _DTYPES:
            names = ", ".join(dtype.name for dtype in input_types)
            raise InputError(f"X and W must both be float32, float16 or bfloat16, but the inputs are {names}")
        return [input_types[0]]

    @recorded
    def get_output_shapes(self, inputs: Sequence[Any], shape_inputs: Any, builder: Any) -> list[Any]:
        x, w = inputs
        rank = len(x) - 2
        if not 1 <= rank <= MAX_SPATIAL_AXES or len(w) != len(x) or len(self.pads) != 2 * rank:
            raise InputError("X, W and pads must agree on one to three spatial axes")
        shape = trt.DimsExprs(len(x))
        shape[0], shape[1] = x[0], w[0]
        sizes, kernel = ([_Dimension(builder, dims[2 + axis]) for axis in range(rank)] for dims in (x, w))
        for axis, size in enumerate(conv_output_sizes(sizes, kernel, self.pads), start=2):
            shape[axis] = size.expression
        return [shape]

    @recorded
    def supports_format_combination(self, position: int, tensors: Sequence[Any], input_count: int) -> bool:
        tensor, first = tensors[position].desc, tensors[0].desc
        return bool(tensor.format == trt.TensorFormat.LINEAR and tensor.type == first.type in _DTYPES)

    @recorded
    def configure_plugin(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        x, w = (tuple(tensor.opt) for tensor in inputs)
        if min(x + w) > 0:
            self._check_shapes(x, w)

    @recorded
    def get_workspace_size(self, inputs: Any, outputs: Any) -> int:
        """None: torch.fft takes its scratch memory from torch's allocator."""
        return 0

    @recorded
    def get_fields_to_serialize(self) -> Any:
        named = zip(_FIELDS, self._field_values, strict=True)
        return trt.PluginFieldCollection([trt.PluginField(n, v, trt.PluginFieldType.INT32) for n, v in named])

    @recorded
    def attach_to_context(self, context: Any) -> "FftConvPlugin":
        """Contexts run at the same time, so each gets its own cached spectra."""
        return self.clone()

    @recorded
    def set_tactic(self, tactic: int) -> None:
        """There is one tactic: the choice of algorithm is made on the device that runs the engine."""

    @recorded
    def on_shape_change(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._check_shapes(*(tuple(tensor.dims) for tensor in inputs))

    def _check_shapes(self, *shapes: tuple[int, ...]) -> None:
        FFT_CONV.output_shapes(shapes, {"pads": self.pads, "group": self.group})

    @recorded
    def enqueue(
        self,
        input_descriptions: Sequence[Any],
        output_descriptions: Sequence[Any],
        inputs: Sequence[int],
        outputs: Sequence[int],
        workspace: int,
        stream: int,
    ) -> None:
        import torch

        from blockwave.plugins.cuda import Convolver, DeviceMemory

        self._convolver = self._convolver or Convolver(self.pads, self.group, self.constant_weight)
        self._memory = self._memory or (self.memory_type or DeviceMemory)()
        described = zip([*inputs, *outputs], [*input_descriptions, *output_descriptions], strict=True)
        buffers = [(address, tuple(tensor.dims), getattr(torch, _DTYPES[tensor.type])) for address, tensor in described]
        self._memory.enqueue(self._convolver, buffers, stream)


class FftConvCreator(trt.IPluginCreatorV3One):  # type: ignore[misc,name-defined]
    def __init__(self) -> None:
        super().__init__()
        self.name = FFT_CONV.name
        self.plugin_namespace = DOMAIN
        self.plugin_version = str(FFT_CONV.version)
        self.field_names = trt.PluginFieldCollection(
            [trt.PluginField(name, np.array([], np.int32), trt.PluginFieldType.INT32) for name in _FIELDS]
        )

    @recorded
    def create_plugin(self, name: str, fields: Any, phase: Any) -> FftConvPlugin:
        values = {field.name: [int(v) for v in field.data] for field in fields if field.name in _FIELDS}
        if "pads" not in values:
            raise InputError(f"{FFT_CONV.name} node '{name}' has no pads")
        (group,), (constant_weight,) = values.get("group", [1]), values.get("constant_weight", [0])
        return FftConvPlugin(values["pads"], group, bool(constant_weight))
