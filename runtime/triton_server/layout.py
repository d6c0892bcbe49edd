"""The names that a repository's writer and its Python model agree on. Stored repositories hold them."""

ONNX_FILE = "model.onnx"
ENGINE_FILE = "model.engine"
THREADS_PARAMETER = "threads"
