"""After a failed validation, finds the first module whose result differs from PyTorch's."""

import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from blockwave.graph import read_model
from blockwave.runtime.backends import open_in_memory, run_by_name
from blockwave.runtime.tensors import is_torch, to_numpy
from blockwave.runtime.validation._compare import Tolerance, compare
from blockwave.runtime.validation._reference import TorchReference
from blockwave.runtime.validation._report import Check
from blockwave.signature import read_modules

_ABSENT = np.zeros(0)


class _ModuleReference(TorchReference):
    """Gives the results of some calls of the model's modules, in place of the model's own."""

    def __init__(self, whole: TorchReference, calls: Sequence[tuple[str, int]]) -> None:
        super().__init__(whole.model, whole.call)
        self._calls = calls

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        results: dict[tuple[str, int], np.ndarray] = dict.fromkeys(self._calls, _ABSENT)
        counts: Counter[str] = Counter()

        def record(name: str, module: Any, args: Any, output: Any) -> None:
            if is_torch(output) and (name, counts[name]) in results:
                results[name, counts[name]] = np.array(to_numpy(output))  # a later module may work in place
            counts[name] += 1

        hooks = [
            module.register_forward_hook(functools.partial(record, name)) for name, module in self.model.named_modules()
        ]
        try:
            super().run(arrays)
        finally:
            for hook in hooks:
                hook.remove()
        return list(results.values())


def locate(
    reference: TorchReference, source: Path, backend: str, arrays: Sequence[np.ndarray], tolerance: Tolerance
) -> tuple[str | None, str | None]:
    """The module's name, and a sentence about it. The inner tensors come from a run of `source` on the CPU."""
    model = read_model(source, external_data=True)
    outputs = read_modules(model)
    found = run_by_name(open_in_memory(model, (tensor for _, _, tensor in outputs)), arrays)
    modules = _ModuleReference(reference, [(module, call) for module, call, _ in outputs])
    expected = modules.run(arrays)
    responses = functools.cache(lambda: modules.responses(arrays, expected))

    agreeing = None
    for index, ((name, call, tensor), theirs) in enumerate(zip(outputs, expected, strict=True)):
        if theirs is _ABSENT or tensor not in found:
            continue
        check = compare(Check((), name), theirs, found[tensor], tolerance, lambda i=index: responses()[i], "PyTorch")  # type: ignore[misc]
        if check.problem:
            kind = type(reference.model.get_submodule(name)).__name__ + (f", call {call + 1}" if call else "")
            before = f"; the last to agree is '{agreeing}'" if agreeing else ""
            return name, f"the first module to differ is '{name}' ({kind}): {check.problem}{before}"
        agreeing = name
    if agreeing is None:
        return None, None
    elsewhere = "" if backend == "cpu" else f" on the CPU, so the fault is in the {backend} back end, or"
    return None, f"every module up to '{agreeing}' agrees{elsewhere or ', so the fault is'} in what follows it"
