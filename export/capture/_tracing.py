"""Turns a call of a model into a functional graph over flat tensors."""

import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from blockwave.errors import InputError
from blockwave.export.capture._call_watch import CallWatch
from blockwave.export.capture._captured import Captured, touches_complex, user_outputs
from blockwave.export.capture._conditionals import refuse_complex_subgraphs, spectral_conditionals
from blockwave.export.capture._global_caches import GlobalCaches
from blockwave.export.capture._hidden_branches import HiddenBranchesMode
from blockwave.export.capture._interception import SpectralMode
from blockwave.export.capture._size_mode import SizeMode
from blockwave.export.capture._state import Attributes, calls_agree, limits_norms
from blockwave.export.capture.size_code import traced_with_symbolic_sizes
from blockwave.export.capture.values import ValueReads
from blockwave.export.diagnosis import describe_node, state_error, state_warning
from blockwave.torch_calls import ModelCall
from blockwave.torch_internals import ASSERT_TENSOR_METADATA, WITH_EFFECTS, forget_input_checks, skipping_idle_moves
from blockwave.trees import TreePath, leaves

_Outputs = dict[TreePath, Tensor]
_Run = Callable[[nn.Module, Sequence[Tensor]], list[Tensor]]


class _FlatCall(nn.Module):
    def __init__(self, model: nn.Module, run: _Run) -> None:
        super().__init__()
        self.model = model
        self.run = run

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        return self.run(self.model, tensors)


def trace(module: nn.Module, examples: Sequence[Tensor], dynamic_axes: Collection[tuple[int, int]]) -> ExportedProgram:
    """Trace `module(*examples)`. Each dynamic axis is (input, axis), and the trace may limit it as it needs to."""
    dynamic: list[dict[int, Any]] = [{} for _ in examples]
    for input, axis in dynamic_axes:
        dynamic[input][axis] = Dim.AUTO
    # Fresh copies: the tracer merges a tensor that is passed twice, and takes strides for guards.
    fresh = tuple(example.clone(memory_format=torch.contiguous_format) for example in examples)
    shapes = (tuple(dynamic),) if dynamic_axes else None
    program = traced_with_symbolic_sizes(
        lambda: torch.export.export(module, fresh, dynamic_shapes=shapes, strict=False)
    )
    forget_input_checks(program)
    return program


def capture(
    model: nn.Module,
    call: ModelCall,
    examples: Sequence[Tensor],
    dynamic_axes: Collection[tuple[int, int]],
    precision: torch.dtype | None,
    has_complex_rule: Callable[[Any], object],
    make_call: Callable[[Callable[[], _Outputs], Sequence[Tensor]], _Outputs] = lambda call, _: call(),
    before_cast: Callable[[Tensor], Tensor] | None = None,
) -> Captured:
    """Complex operations for which `has_complex_rule` is false are decomposed into simpler ones, where PyTorch can."""
    paths: list[TreePath] = []
    changed: list[str] = []
    reads = ValueReads(model, examples, before_cast)

    @skipping_idle_moves()
    def run(model: nn.Module, tensors: Sequence[Tensor]) -> list[Tensor]:
        with spectral_conditionals(), (branches := HiddenBranchesMode()), SpectralMode(precision) as mode, SizeMode():
            outputs = make_call(lambda: call.run(model, tensors), tensors)
        paths[:] = outputs
        return [mode.narrowed(branches.settled(output)) for output in outputs.values()]

    def run_once(model: nn.Module, tensors: Sequence[Tensor]) -> list[Tensor]:
        before, caches = Attributes(model), GlobalCaches()
        try:
            with reads.answered(model, tensors), CallWatch(caches.note, bool(dynamic_axes)).watching():
                return run(model, tensors)
        finally:
            changed[:] = [*before.changed_since(), *caches.restore()]
            before.restore()

    program = trace(_FlatCall(model, run_once), examples, dynamic_axes).run_decompositions({})
    program = _decompose_complex(program, has_complex_rule)
    signature, graph = program.graph_signature, program.graph
    captured = Captured(program, [], {}, {}, list(paths), checks_left_out=reads.checks)

    for node in graph.find_nodes(op="call_function", target=WITH_EFFECTS):
        raise InputError(f"{describe_node(node, node.args[1])} does not export")
    for spec, result in zip(signature.output_specs, graph.output_node().args[0], strict=True):
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION) and not limits_norms(result):
            raise state_error(_unwrapped(spec.target))
    refuse_complex_subgraphs(program)
    if changed:
        _refuse_state_in_attributes(model, run, examples, changed, before_cast)
    graph.output_node().args = (tuple(user_outputs(program)),)

    stored = {**program.state_dict, **program.constants}
    for node, source in zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
        if source.kind == InputKind.USER_INPUT:
            captured.inputs.append(node)
        else:
            captured.constants[node] = stored[source.target].detach()
            captured.labels[node.name] = _unwrapped(source.target)
    return captured


def _refuse_state_in_attributes(
    model: nn.Module,
    run: _Run,
    examples: Sequence[Tensor],
    changed: list[str],
    before_cast: Callable[[Tensor], Tensor] | None,
) -> None:
    still_changing: list[str] = []
    reads = ValueReads(model, [*examples, *examples], before_cast)

    def run_twice(model: nn.Module, tensors: Sequence[Tensor]) -> list[Tensor]:
        before, caches = Attributes(model), GlobalCaches()
        try:
            with reads.answered(model, tensors), CallWatch(caches.note, has_dynamic_sizes=False).watching():
                first, between = run(model, tensors[: len(examples)]), Attributes(model)
                second = run(model, tensors[len(examples) :])
            still_changing[:] = between.changed_since(ignoring_which_tensor=True)
        finally:
            before.restore()
            caches.restore()
        return first + second

    program = trace(_FlatCall(model, run_twice), [*examples, *examples], ()).run_decompositions({})
    if not calls_agree(program, len(examples), Attributes(model)):
        raise state_error("' and '".join(changed))
    # Two calls cannot show that a count, or a list that grows, never comes to matter.
    for name in still_changing:
        warnings.warn(state_warning(name), stacklevel=1)


def _decompose_complex(program: ExportedProgram, has_rule: Callable[[Any], object]) -> ExportedProgram:
    tried: set[Any] = {ASSERT_TENSOR_METADATA}
    while True:
        used = {node.target for node in program.graph.nodes if touches_complex(node)}
        lacking = {op for op in used - tried if getattr(op, "namespace", "") == "aten" and not has_rule(op)}
        if not lacking:
            return program
        tried |= lacking
        known = torch.export.default_decompositions()
        forget_input_checks(program)
        program = program.run_decompositions({op: _if_complex(known[op]) for op in lacking if op in known})


def _if_complex(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    def decompose(*args: Any, **kwargs: Any) -> Any:
        dtypes = [getattr(leaf, "dtype", leaf) for _, leaf in leaves((args, kwargs))]
        is_complex = any(isinstance(dtype, complex) or getattr(dtype, "is_complex", False) is True for dtype in dtypes)
        return decomposition(*args, **kwargs) if is_complex else NotImplemented

    return decompose


def _unwrapped(target: str | None) -> str:
    return str(target).removeprefix("model.")
