"""blockwave's operators as TensorRT plugins."""

__all__ = ["register"]


def register() -> None:
    """Add the plugins to TensorRT's registry. Calling it again does nothing.

    `blockwave.runtime` does this by itself. Code that uses TensorRT directly calls it before it
    parses an ONNX file or opens an engine, and before it imports `tensorrt_rtx`.

    Raises:
        UnavailableError: If TensorRT is not installed, or has another plugin of the same name.
    """
    from blockwave.plugins.tensorrt._registry import register_creators

    register_creators()
