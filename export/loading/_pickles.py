"""Reads the tensors of a checkpoint that also holds other objects, without importing or calling what it names."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from types import SimpleNamespace
from typing import IO, Any

import torch

from blockwave.torch_internals import TENSOR_BUILDERS


class Unread(dict[Any, Any]):
    """Stands for an object whose class or function was not looked up. It keeps the items of a dict's subclass."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def __call__(self, *args: Any) -> "Unread":
        return type(self)()

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def _ignore(*args: Any) -> None:
        pass

    __setstate__ = append = extend = add = _ignore


_BUILDERS: dict[str, Callable[..., Any]] = {
    **TENSOR_BUILDERS,
    "collections.OrderedDict": OrderedDict,
    "torch.Size": tuple,
}


def load_tensors(file: IO[bytes], unread: set[str]) -> Any:
    """Like `torch.load`, with an `Unread` for each other object. Their names are added to `unread`.

    Only for a file whose pickle `torch.load(weights_only=True)` has refused. That has ruled out TorchScript and tar
    archives, which `torch.load` would not leave to this unpickler.
    """

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            """A pickle can change the attributes of what it is given, so it gets nothing that others use."""
            full_name = f"{module}.{name}"
            if builder := _BUILDERS.get(full_name):
                return lambda *args: builder(*args)
            if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
                return dtype
            if full_name == "torch.storage.UntypedStorage":
                return SimpleNamespace(dtype=torch.uint8)
            unread.add(full_name)
            return type(full_name, (Unread,), {})

        def load(self) -> Any:
            if load_stored := getattr(self, "persistent_load", None):
                # The format before PyTorch 1.6 also stores the source of classes, which torch would look into.
                self.persistent_load = lambda key: load_stored(key) if key[0] == "storage" else key[1]  # type: ignore[method-assign]
            try:
                return super().load()
            except (AttributeError, TypeError) as error:
                raise pickle.UnpicklingError(error) from error

    module = SimpleNamespace(
        __name__=__name__, Unpickler=Unpickler, load=lambda file, **options: Unpickler(file, **options).load()
    )
    return torch.load(file, map_location="cpu", pickle_module=module, weights_only=False)
