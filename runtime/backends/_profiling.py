"""Where a session's time goes, from ONNX Runtime's profiler or TensorRT's."""

import json
import re
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx

from blockwave.errors import BlockwaveError, explained
from blockwave.graph import NodeOrigin, all_nodes, first_name_in, node_origins, read_model
from blockwave.runtime.backends._engine import EngineSession, reporting_layers
from blockwave.runtime.backends._onnxruntime import OPTIMIZED_MODEL, OnnxRuntimeSession, end_profiling
from blockwave.runtime.session import Session, origin_of

_Node = TypeVar("_Node")
_WARM_UP_RUNS = 2
# How far before a fused node's result its main node may lie, as a Conv does before an Add and a Relu.
_LONGEST_FUSION = 4


@dataclass(frozen=True)
class NodeTime:
    """A node as the back end ran it, which may be several of the file's. `seconds` is its median over the runs."""

    name: str
    operator: str
    origin: NodeOrigin | None
    seconds: float


def profile(session: Session, feeds: Sequence[np.ndarray], runs: int, threads: int | None) -> list[NodeTime]:
    """The session itself is left as it was."""
    source = origin_of(session).onnx_file
    if isinstance(session, EngineSession):
        return _profile_engine(session, read_model(source) if source else onnx.ModelProto(), feeds, runs)
    assert source is not None
    with tempfile.TemporaryDirectory(prefix="blockwave-") as folder:
        profiled = OnnxRuntimeSession(source, session.backend, threads, profile_folder=Path(folder))
        try:
            for _ in range(_WARM_UP_RUNS + runs):
                profiled.run(*feeds)
        finally:
            trace = end_profiling(profiled)
        with explained("cannot read ONNX Runtime's profile", BlockwaveError):
            events = json.loads(trace.read_bytes())
            optimized = onnx.load(Path(folder, OPTIMIZED_MODEL), load_external_data=False)
    origins = _OriginFinder(read_model(source), optimized)
    return [NodeTime(*node, origins.find(*node), seconds) for node, seconds in _median_times(events).items()]


def _median_times(events: list[dict[str, Any]]) -> dict[tuple[str, str], float]:
    """By name and operator."""
    runs = [event for event in events if event["name"] == "model_run"][_WARM_UP_RUNS:]
    if not runs:
        raise BlockwaveError("the model runs more nodes than ONNX Runtime's profiler can record")
    kernels = [event for event in events if event["name"].endswith("_kernel_time")]
    return _medians([_own_times([e for e in kernels if 0 <= e["ts"] - run["ts"] <= run["dur"]]) for run in runs])


def _own_times(kernels: list[dict[str, Any]]) -> dict[tuple[str, str], float]:
    """A node with a graph inside, such as an If, keeps only the time that those nodes leave."""
    times: dict[tuple[str, str], float] = defaultdict(float)
    enclosing: list[tuple[tuple[str, str], int]] = []
    for event in sorted(kernels, key=lambda event: (event["ts"], -event["dur"])):
        node, seconds = (event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]), event["dur"] * 1e-6
        enclosing = [(outer, finish) for outer, finish in enclosing if event["ts"] < finish]
        times[node] += seconds
        if enclosing:
            times[enclosing[-1][0]] -= seconds
        if node[1] in ("If", "Loop", "Scan", "SequenceMap"):
            enclosing.append((node, event["ts"] + event["dur"]))
    return times


def _medians(runs: Sequence[Mapping[_Node, float]]) -> dict[_Node, float]:
    """A mean would blame a node for one pause of its thread."""
    nodes = dict.fromkeys(node for run in runs for node in run)
    return {node: max(statistics.median(run.get(node, 0) for run in runs), 0) for node in nodes}


class _OriginFinder:
    """ONNX Runtime fuses and renames nodes. A new one keeps an old one's name in its own, or takes over its result."""

    def __init__(self, model: onnx.ModelProto, optimized: onnx.ModelProto) -> None:
        self._origins = node_origins(model)
        self._producers = {result: node for node in all_nodes(model) for result in node.output}
        self._results = {node.name: node.output for node in all_nodes(optimized)}

    def find(self, name: str, operator: str) -> NodeOrigin | None:
        if known := first_name_in(name, self._origins):
            return self._origins[known]
        # One in the blocked layout has a new result, and is named after the old one.
        results = [*self._results.get(name, ()), *re.findall(r"^(.+?)(?:_bn|_mul)?_nchwc", name)]
        chain = [node for result in results for node in self._nodes_before(result)]
        main = [node for node in chain if node.op_type == operator.removeprefix("Fused")]
        return next((self._origins.get(node.name) for node in (*main, *chain)), None)

    def _nodes_before(self, result: str) -> Iterator[onnx.NodeProto]:
        """Its producer first."""
        results = [result]
        for _ in range(_LONGEST_FUSION):
            nodes = [self._producers[name] for name in results if name in self._producers]
            yield from nodes
            results = [name for node in nodes for name in node.input]


def _profile_engine(
    session: EngineSession, model: onnx.ModelProto, feeds: Sequence[np.ndarray], runs: int
) -> list[NodeTime]:
    reports: list[dict[str, float]] = []

    def report(layer: str, milliseconds: float) -> None:
        reports[-1][layer] += milliseconds * 1e-3

    with reporting_layers(session, report):
        for _ in range(_WARM_UP_RUNS + runs):
            reports.append(defaultdict(float))
            session.run(*feeds)
    origins, found = node_origins(model), []
    operators = {node.name: re.sub(r"_\d+$", "", node.op_type) for node in all_nodes(model) if node.name}
    for layer, seconds in _medians(reports[_WARM_UP_RUNS:]).items():
        # TensorRT names a fused layer after its nodes, or after none of them.
        node = first_name_in(layer, operators) or ""
        found.append(NodeTime(layer, operators.get(node, "(unknown)"), origins.get(node), seconds))
    return found
