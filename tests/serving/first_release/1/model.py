"""As blockwave 0.1 wrote it, like the config beside it. Users keep such files, so never update these."""

from blockwave.runtime._serving import TritonPythonModel

__all__ = ["TritonPythonModel"]
