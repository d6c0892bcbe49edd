"""Calls the plugin's run-time callbacks as TensorRT does, in its order, on host memory."""

import numpy as np

from blockwave.plugins.cuda._memory import HostMemory
from blockwave.plugins.tensorrt import register
from blockwave.plugins.tensorrt.bindings import import_tensorrt


def create(pads, group, constant, phase="BUILD"):
    trt = import_tensorrt()
    values = {"pads": pads, "group": [group], "constant_weight": [constant]}
    arrays = {name: np.array(value, np.int32) for name, value in values.items()}
    fields = trt.PluginFieldCollection([trt.PluginField(n, a, trt.PluginFieldType.INT32) for n, a in arrays.items()])
    return creator().create_plugin("conv", fields, getattr(trt.TensorRTPhase, phase))


def creator():
    register()
    return import_tensorrt().get_plugin_registry().get_creator("FftConv", "1", "ai.blockwave")


def describe(shape, dtype):
    trt = import_tensorrt()
    tensor = trt.PluginTensorDesc()
    tensor.dims, tensor.type, tensor.format = (
        trt.Dims(shape),
        getattr(trt, np.dtype(dtype).name),
        trt.TensorFormat.LINEAR,
    )
    return tensor


class Context:
    """The plugin of one execution context, recreated from the fields that an engine would hold."""

    def __init__(self, built):
        trt = import_tensorrt()
        restored = creator().create_plugin("conv", built.get_fields_to_serialize(), trt.TensorRTPhase.RUNTIME)
        restored.memory_type = HostMemory
        self.plugin = restored.attach_to_context(None).get_capability_interface(trt.PluginCapabilityType.RUNTIME)
        self.plugin.set_tactic(0)
        self.shapes = None

    def enqueue(self, x, w, y):
        inputs, outputs = [describe(a.shape, a.dtype) for a in (x, w)], [describe(y.shape, y.dtype)]
        if self.shapes != (x.shape, w.shape):
            self.plugin.on_shape_change(inputs, outputs)
            self.shapes = (x.shape, w.shape)
        self.plugin.enqueue(inputs, outputs, [x.ctypes.data, w.ctypes.data], [y.ctypes.data], 0, 0)
        return y
