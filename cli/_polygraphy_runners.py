"""Scripts from Polygraphy's --gen-script import this module by name, so it must stay."""

from blockwave.cli.polygraphy.runners import SessionRunner, TorchRunner

__all__ = ["SessionRunner", "TorchRunner"]
