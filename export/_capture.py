"""Turns a call of a model into a functional graph over flat tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.fx.experimental._config
from torch import Tensor, fx, nn
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from blockwave._errors import InputError
from blockwave._modules import Call
from blockwave._trees import Path
from blockwave.export._dynamic import Request


@dataclass
class Captured:
    """A graph whose placeholders are constants or inputs. Passes change it in place."""

    program: ExportedProgram
    inputs: list[fx.Node]
    constants: dict[fx.Node, Tensor]
    # A constant's name in the model, by the name of its placeholder.
    labels: dict[str, str]
    output_paths: list[Path]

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
    def __init__(self, model: nn.Module, call: Call, report: Callable[[list[Path]], None]) -> None:
        super().__init__()
        self.model = model
        # In a closure, so that the tracer takes the example tensors for no part of the model.
        self.run: Callable[..., dict[Path, Tensor]] = lambda model, tensors: call.run(model, tensors)
        self.report = report

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        outputs = self.run(self.model, tensors)
        self.report(list(outputs))
        return list(outputs.values())


def trace(module: nn.Module, examples: Sequence[Tensor], requests: Sequence[Request]) -> ExportedProgram:
    """Trace `module(*examples)`, and let it limit the dynamic axes however it needs to."""
    dynamic: list[dict[int, Any]] = [{} for _ in examples]
    for request in requests:
        dynamic[request.input][request.axis] = Dim.AUTO
    # Fresh copies: the tracer merges a tensor that is passed twice, and takes strides for guards.
    fresh = tuple(example.clone(memory_format=torch.contiguous_format) for example in examples)
    return torch.export.export(module, fresh, dynamic_shapes=(tuple(dynamic),) if requests else None, strict=False)


def sizes_of_one_stay_dynamic() -> Any:
    """By default the tracer fixes an axis that is 1 in the example, and forbids 1 in all the others."""
    return torch.fx.experimental._config.patch(backed_size_oblivious=True)  # type: ignore[attr-defined]


def capture(model: nn.Module, call: Call, examples: Sequence[Tensor], requests: Sequence[Request]) -> Captured:
    paths: list[list[Path]] = []
    program = trace(_FlatCall(model, call, lambda found: paths.append(found)), examples, requests)
    program = program.run_decompositions({})
    signature, graph = program.graph_signature, program.graph

    for spec in signature.output_specs:
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION):
            raise InputError(
                f"the model changes its own '{_unwrapped(spec.target)}' as it runs, which an ONNX file cannot do; "
                "make that state an input and an output"
            )
    results = zip(graph.output_node().args[0], signature.output_specs, strict=True)
    graph.output_node().args = (tuple(node for node, spec in results if spec.kind == OutputKind.USER_OUTPUT),)

    captured = Captured(program, [], {}, {}, paths[-1])
    stored = {**program.state_dict, **program.constants}
    for node, source in zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
        if source.kind == InputKind.USER_INPUT:
            captured.inputs.append(node)
        else:
            captured.constants[node] = stored[source.target].detach()
            captured.labels[node.name] = _unwrapped(source.target)
    return captured


def _unwrapped(target: str | None) -> str:
    return str(target).removeprefix("model.")
