"""The back ends that `load` takes. They are apart from the runtime so that `--help` need not import it."""

BACKENDS = ("auto", "cpu", "cuda", "tensorrt")
