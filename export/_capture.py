"""Turns a call of a model into a functional graph over flat tensors."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch._dynamo.config
import torch.fx.experimental._config
from torch import Tensor, fx, nn
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from blockwave._errors import InputError
from blockwave._modules import Call
from blockwave._trees import Path, leaves
from blockwave.export._complex_rules import complex_rule_for
from blockwave.export._diagnosis import describe_node
from blockwave.export._dynamic import Request
from blockwave.export._spectral import SpectralMode

aten = torch.ops.aten


@dataclass
class Captured:
    """A graph whose placeholders are constants or inputs. Passes change it in place."""

    program: ExportedProgram
    inputs: list[fx.Node]
    constants: dict[fx.Node, Tensor]
    # A constant's name in the model, by the name of its placeholder.
    labels: dict[str, str]
    output_paths: list[Path]
    run_model: Callable[[Sequence[Tensor]], list[Tensor]]

    @property
    def graph(self) -> fx.Graph:
        graph: fx.Graph = self.program.graph
        return graph

    @property
    def outputs(self) -> list[Tensor]:
        """Stand-ins that have the dtypes and shapes."""
        return [node.meta["val"] for node in self.graph.output_node().args[0]]  # type: ignore[union-attr]

    def uses(self, dtype: torch.dtype) -> bool:
        return any(dtype_of(node) == dtype for node in self.graph.nodes)


def dtype_of(node: fx.Node) -> torch.dtype | None:
    return getattr(node.meta.get("val"), "dtype", None)


class _FlatCall(nn.Module):
    def __init__(self, model: nn.Module, run: Callable[[nn.Module, Sequence[Tensor]], list[Tensor]]) -> None:
        super().__init__()
        self.model = model
        self.run = run

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        return self.run(self.model, tensors)


def trace(module: nn.Module, examples: Sequence[Tensor], requests: Sequence[Request]) -> ExportedProgram:
    """Trace `module(*examples)`, and let it limit the dynamic axes however it needs to."""
    dynamic: list[dict[int, Any]] = [{} for _ in examples]
    for request in requests:
        dynamic[request.input][request.axis] = Dim.AUTO
    # Fresh copies: the tracer merges a tensor that is passed twice, and takes strides for guards.
    fresh = tuple(example.clone(memory_format=torch.contiguous_format) for example in examples)
    program = torch.export.export(module, fresh, dynamic_shapes=(tuple(dynamic),) if requests else None, strict=False)
    # Later passes would run this copy of the guards with Python's min and max, and so add stricter ones.
    program._guards_code.clear()
    return program


@contextmanager
def few_guards(any_dynamic: bool) -> Iterator[None]:
    """Stops the tracer from limiting dynamic sizes for reasons that do not concern an ONNX file."""
    library: Any = torch
    with ExitStack() as stack:
        if any_dynamic:
            # By default it fixes every size that is 1 in the example. Before 2.13, this switch loses slices' sizes.
            stack.enter_context(
                library.fx.experimental._config.patch(backed_size_oblivious=torch.__version__ >= "2.13")
            )
            # These two ask about strides, and about which convolution kernel would be the fastest.
            stack.enter_context(library._dynamo.config.patch(fake_tensor_cache_enabled=False))
            for backend in (library.backends.mkldnn, library.backends.cudnn):
                stack.callback(setattr, backend, "enabled", backend.enabled)
                backend.enabled = False
            stack.enter_context(library.backends.nnpack.flags(enabled=False))
        yield


def capture(
    model: nn.Module, call: Call, examples: Sequence[Tensor], requests: Sequence[Request], precision: torch.dtype | None
) -> Captured:
    paths: list[Path] = []

    def run(model: nn.Module, tensors: Sequence[Tensor]) -> list[Tensor]:
        with SpectralMode(precision) as mode:
            outputs = call.run(model, tensors)
        paths[:] = outputs
        return list(map(mode.narrowed, outputs.values()))

    program = _decompose_complex(trace(_FlatCall(model, run), examples, requests).run_decompositions({}))
    signature, graph = program.graph_signature, program.graph

    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        raise InputError(f"{describe_node(node, node.args[1])} does not export")
    for spec in signature.output_specs:
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION):
            raise InputError(
                f"the model changes its own '{_unwrapped(spec.target)}' as it runs, which an ONNX file cannot do; "
                "make that state an input and an output"
            )
    results = zip(graph.output_node().args[0], signature.output_specs, strict=True)
    graph.output_node().args = (tuple(node for node, spec in results if spec.kind == OutputKind.USER_OUTPUT),)

    captured = Captured(program, [], {}, {}, list(paths), functools.partial(run, model))
    stored = {**program.state_dict, **program.constants}
    for node, source in zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
        if source.kind == InputKind.USER_INPUT:
            captured.inputs.append(node)
        else:
            captured.constants[node] = stored[source.target].detach()
            captured.labels[node.name] = _unwrapped(source.target)
    return captured


def touches_complex(node: fx.Node) -> bool:
    values = [leaf for other in (node, *node.all_input_nodes) for _, leaf in leaves(other.meta.get("val"))]
    return any(isinstance(value, Tensor) and value.is_complex() for value in values)


def _decompose_complex(program: ExportedProgram) -> ExportedProgram:
    """Where a complex operation has no rule, use PyTorch's own account of it in simpler ones."""
    tried: set[Any] = {aten._assert_tensor_metadata.default}
    while True:
        used = {node.target for node in program.graph.nodes if touches_complex(node)}
        lacking = {op for op in used - tried if getattr(op, "namespace", "") == "aten" and not complex_rule_for(op)}
        if not lacking:
            return program
        tried |= lacking
        known = torch.export.default_decompositions()
        program = program.run_decompositions({op: _if_complex(known[op]) for op in lacking if op in known})


def _if_complex(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    def decompose(*args: Any, **kwargs: Any) -> Any:
        dtypes = [getattr(leaf, "dtype", leaf) for _, leaf in leaves((args, kwargs))]
        is_complex = any(isinstance(dtype, complex) or getattr(dtype, "is_complex", False) is True for dtype in dtypes)
        return decomposition(*args, **kwargs) if is_complex else NotImplemented

    return decompose


def _unwrapped(target: str | None) -> str:
    return str(target).removeprefix("model.")
