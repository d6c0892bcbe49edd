"""FftConv as a TensorRT plugin."""

__all__ = ["register"]


def register() -> None:
    """Add the plugin to TensorRT's registry. Calling it again does nothing.

    `blockwave.runtime` does this by itself. Code that uses TensorRT directly calls it before it
    parses an ONNX file or opens an engine, and before it imports `tensorrt_rtx`.
    """
    from blockwave.plugins.tensorrt import _plugin

    _plugin.register_creator()
