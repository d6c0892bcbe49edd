"""No back end has a float64 Conv or transform, or runs complex128."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

from blockwave.errors import InputError, explained
from blockwave.export.capture import Captured, dtype_of
from blockwave.export.diagnosis import describe_node
from blockwave.export.fx_passes._float64_steps import is_double, steps_to_narrow
from blockwave.torch_internals import CAST, tree_map

_SINGLE = {torch.float64: torch.float32, torch.complex128: torch.complex64}
# How far single precision may move a result on the example, by norm.
_HARMLESS_CHANGE = 1e-3


def remove_float64(captured: Captured, inputs: Sequence[str], examples: Sequence[Tensor], was_cast: bool) -> list[str]:
    """Computes in single precision what no back end runs in double. Returns a warning, if there is any such step.

    Requires that constants are folded, so that they have been computed in double precision. It is an `InputError` if
    that changes the result on the example, or the dtype of an input or an output that the caller has not cast.
    """
    names = {node: f"input '{name}'" for node, name in zip(captured.inputs, inputs, strict=True)}
    names |= {node: f"'{captured.labels[node.name]}'" for node in captured.constants}

    def describe(node: fx.Node) -> str:
        culprit = names.get(node) or f"the result of {describe_node(node)}"
        return f"{culprit} is {'complex128' if dtype_of(node) == torch.complex128 else 'float64'}"

    for node in [] if was_cast else [*captured.inputs, *captured.graph.output_node().all_input_nodes]:
        if dtype_of(node) in _SINGLE:
            raise InputError(f"{describe(node)}, which no file takes or gives; export with dtype float32 to cast it")
    _cast_outputs(captured.graph)
    if not (steps := steps_to_narrow(captured.graph)):
        return []
    first = next((node for node in steps if node.op == "call_function"), steps[-1])
    cause = describe(next(node for node in (first, *first.all_input_nodes, *steps) if is_double(node)))
    expected = _run(captured, examples)
    _narrow(captured, steps)
    if not all(map(_agree, _run(captured, examples), expected)):
        raise InputError(
            f"{cause}, which no back end runs there, and float32 changes the result on the example by over "
            f"{_HARMLESS_CHANGE:.1%}; rewrite that step so that float32 is enough"
        )
    return [
        f"{cause}, which no back end runs there, so the file computes in float32 in that step and those around it; "
        "validate it with inputs of your own"
    ]


def _cast_outputs(graph: fx.Graph) -> None:
    output = graph.output_node()
    for node in [node for node in output.all_input_nodes if dtype_of(node) == torch.float64]:
        with graph.inserting_before(output):
            cast = graph.call_function(CAST.default, (node,), {"dtype": torch.float32})
        cast.meta = node.meta | {"val": _narrowed(node.meta["val"])}
        output.replace_input_with(node, cast)


def _narrow(captured: Captured, steps: Sequence[fx.Node]) -> None:
    modules = [module for module in captured.program.graph_module.modules() if isinstance(module, fx.GraphModule)]
    for node in (*steps, *(node for module in modules[1:] for node in module.graph.nodes)):
        node.args, node.kwargs = fx.node.map_aggregate((node.args, node.kwargs), _narrowed)
        if "val" in node.meta:
            node.meta["val"] = tree_map(_narrowed, node.meta["val"])
    for module in modules[1:]:  # the branches of a torch.cond run as code
        module.recompile()
    captured.constants.update({node: _narrowed(value) for node, value in captured.constants.items() if node in steps})


def _narrowed(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.to(_SINGLE[value.dtype]) if value.dtype in _SINGLE else value
    return _SINGLE.get(value, value) if isinstance(value, torch.dtype) else value


def _run(captured: Captured, examples: Sequence[Tensor]) -> Sequence[Tensor]:
    interpreter = fx.Interpreter(captured.program.graph_module)
    interpreter.extra_traceback = False
    with torch.random.fork_rng(devices=[]), explained("the model fails on the example"):
        torch.manual_seed(0)
        known = captured.constants | dict(zip(captured.inputs, examples, strict=True))
        results: Sequence[Tensor] = interpreter.run(initial_env=known)
    return results


def _agree(found: Tensor, expected: Tensor) -> bool:
    if found.shape != expected.shape:
        return False
    rounding = torch.finfo(found.dtype).eps if found.is_floating_point() else 0
    found, expected = (x[expected.isfinite()].to(torch.complex128) for x in (found, expected))
    tolerance = max(_HARMLESS_CHANGE, rounding) * expected.norm()
    return bool((found - expected).norm() <= tolerance)
