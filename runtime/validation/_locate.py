"""After a failed validation, finds the first module whose result differs from PyTorch's."""

import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blockwave.graph import read_model
from blockwave.runtime.backends import open_in_memory, run_by_name
from blockwave.runtime.tensors import is_torch
from blockwave.runtime.validation._compare import FEWER_PROBES, Comparison
from blockwave.runtime.validation._precision import Precision
from blockwave.runtime.validation._reference import Arrays
from blockwave.runtime.validation._report import Check
from blockwave.runtime.validation._torch_reference import TorchReference
from blockwave.signature import read_modules

if TYPE_CHECKING:
    from torch import Tensor, nn


class _ModuleReference(TorchReference):
    """Gives the results of some calls of the model's modules, in place of the model's own. An absent one is empty."""

    def __init__(self, whole: TorchReference, calls: Sequence[tuple[str, int]]) -> None:
        super().__init__(whole.model, whole.call)
        self._calls = calls

    def results_of(self, model: "nn.Module", tensors: list["Tensor"]) -> list["Tensor"]:
        import torch

        results = dict.fromkeys(self._calls, torch.zeros(0))
        counts: Counter[str] = Counter()

        def record(name: str, module: Any, args: Any, output: Any) -> None:
            if is_torch(output) and (name, counts[name]) in results:
                results[name, counts[name]] = output.clone()  # a later module may work in place
            counts[name] += 1

        hooks = [
            module.register_forward_hook(functools.partial(record, name))
            for name, module in model.named_modules()
            if not isinstance(module, torch.jit.ScriptModule)  # it takes no hooks
        ]
        try:
            super().results_of(model, tensors)
        finally:
            for hook in hooks:
                hook.remove()
        return list(results.values())


def locate(
    reference: TorchReference, source: Path, backend: str, arrays: Arrays, precision: Precision
) -> tuple[str | None, str | None]:
    """The module's name, and a sentence about it. The inner tensors come from a run of `source` on the CPU."""
    model = read_model(source, external_data=True)
    outputs = read_modules(model)
    found = run_by_name(open_in_memory(model, (tensor for _, _, tensor in outputs)), arrays)
    modules = _ModuleReference(reference, [(module, call) for module, call, _ in outputs])
    expected = modules.run(arrays)
    ours = [
        found.get(tensor) if theirs.size else None for (_, _, tensor), theirs in zip(outputs, expected, strict=True)
    ]
    comparison = Comparison(modules, arrays, precision, is_given=True, most_probes=FEWER_PROBES)
    checks = comparison.run([Check((), name) for name, _, _ in outputs], expected, ours)

    agreeing = None
    for (name, call, _), result, check in zip(outputs, ours, checks, strict=True):
        if result is None:
            continue
        if check.problem:
            kind = type(reference.model.get_submodule(name)).__name__ + (f", call {call + 1}" if call else "")
            before = f"; the last to agree is '{agreeing}'" if agreeing else ""
            return name, f"the first module to differ is '{name}' ({kind}): {check.problem}{before}"
        agreeing = name
    if agreeing is None:
        return None, None
    elsewhere = "" if backend == "cpu" else f" on the CPU, so the fault is in the {backend} back end, or"
    return None, f"every module up to '{agreeing}' agrees{elsewhere or ', so the fault is'} in what follows it"
