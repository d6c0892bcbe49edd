"""From an ONNX file to a TensorRT engine and its manifest."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

from blockwave import _contract
from blockwave._errors import BlockwaveError, InputError, explained
from blockwave._files import StrPath, file_digest, replacing
from blockwave._onnx_files import model_digest, read_model
from blockwave._signature import Signature, read_signature
from blockwave.plugins.tensorrt import _failures, register
from blockwave.plugins.tensorrt._library import import_tensorrt, logger, require_plugin_parsing
from blockwave.runtime._manifest import Manifest
from blockwave.runtime._profile import Shapes, corners, narrow

Progress = Callable[[str, int, int], None]


def build_engine(
    onnx_path: StrPath,
    engine_path: StrPath,
    shapes: Shapes | None = None,
    *,
    tf32: bool = False,
    timing_cache: StrPath | None = None,
    progress: Progress | None = None,
) -> None:
    """Write an engine in TensorRT's own format, and `<engine_path>.json` beside it.

    `shapes` gives dynamic inputs their (smallest, usual, largest) shapes; axes that were exported
    with an upper bound need none. The precision is the file's. `tf32` lets float32 products keep
    only three digits, for speed. `timing_cache` is a file that makes later builds quicker.
    `progress` is called with a phase's name, the steps done and the steps in all.
    """
    source, engine = Path(onnx_path), Path(engine_path)
    if source.resolve() == engine.resolve():
        raise InputError(f"the engine would replace its own source, {source}")
    model = read_model(source)
    _contract.check_constant_weights(model)
    _refuse_misread_nodes(model)
    signature = narrow(read_signature(model), shapes or {})
    trt = import_tensorrt()

    with replacing(engine) as staged, _failures.watching(f"TensorRT cannot build {source}") as watch:
        builder = trt.Builder(logger())
        network, _parser = parse(builder, source, len(_contract.fft_conv_nodes(model)), watch)
        config = _configure(builder, signature, tf32)
        cache = _attach_timing_cache(config, timing_cache)
        monitor = config.progress_monitor = _monitor(progress or (lambda phase, done, total: None))
        plan = builder.build_serialized_network(network, config)
        del monitor
        if plan is None:
            raise watch.error("the builder gave no reason")
        staged.write_bytes(plan)
        plugin_use = _contract.implementation_of(model, "plugin"), count_plugin_layers(network)
        digests = file_digest(staged), model_digest(source)
        Manifest(trt.__name__, trt.__version__, *digests, *plugin_use, tf32, signature).write(staged)
    if timing_cache is not None and cache is not None:
        with replacing(timing_cache) as staged:
            staged.write_bytes(cache.serialize())


def _refuse_misread_nodes(model: onnx.ModelProto) -> None:
    for graph in _contract.graphs_in(model.graph):
        for node in graph.node:
            if node.op_type == "SpaceToDepth" and any(a.name == "mode" and a.s == b"CRD" for a in node.attribute):
                raise InputError(
                    f"TensorRT would read SpaceToDepth node '{node.name}' in DCR order, not its CRD; "
                    "`blockwave optimize` rewrites it"
                )


def parse(builder: Any, source: Path, fft_convs: int, watch: _failures.Watch) -> tuple[Any, Any]:
    """The network, and the parser, which owns its weights."""
    trt = import_tensorrt()
    if fft_convs:
        register()
        require_plugin_parsing()
    # TensorRT 11 is always strongly typed, and may drop the flag.
    flag = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if flag is None else 1 << int(flag))
    parser = trt.OnnxParser(network, logger())
    if not parser.parse_from_file(str(source)):
        watch.messages[:0] = [_describe(parser.get_error(index)) for index in range(parser.num_errors)]
        raise watch.error("the parser gave no reason")
    if count_plugin_layers(network) < fft_convs:
        raise BlockwaveError(
            f"{watch.context}: it made direct convolutions of {_contract.OP_TYPE} nodes, "
            "as it does where a node lacks the attribute plugin_namespace; export the model again"
        )
    return network, parser


def _describe(error: Any) -> str:
    if error.node_operator() in ("Scan", "Loop") and import_tensorrt().__name__ == "tensorrt_rtx":
        return "TensorRT-RTX has no loops; where each batch item has its own kernel, export a static batch"
    return f"{error.node_operator()} node '{error.node_name()}': {error.desc()}"


def count_plugin_layers(network: Any) -> int:
    return sum(network.get_layer(i).type == import_tensorrt().LayerType.PLUGIN_V3 for i in range(network.num_layers))


def _configure(builder: Any, signature: Signature, tf32: bool) -> Any:
    config = builder.create_builder_config()
    (config.set_flag if tf32 else config.clear_flag)(import_tensorrt().BuilderFlag.TF32)
    if ranges := corners(signature):
        profile = builder.create_optimization_profile()
        for name, triple in ranges.items():
            profile.set_shape(name, *triple)
        config.add_optimization_profile(profile)
    return config


def _attach_timing_cache(config: Any, path: StrPath | None) -> Any:
    # TensorRT-RTX picks its kernels when an engine is opened, so a build has nothing to time.
    if path is None or import_tensorrt().__name__ == "tensorrt_rtx":
        return None
    with explained(f"cannot read {path}"):
        stored = Path(path).read_bytes() if Path(path).exists() else b""
    # A cache from another GPU or version is only out of date, so it starts again.
    for content in (stored, b""):
        cache = config.create_timing_cache(content)
        if cache is not None and config.set_timing_cache(cache, ignore_mismatch=False):
            return cache
    return None


def _monitor(progress: Progress) -> Any:
    """Also lets Ctrl-C stop a build, because Python sees a signal only while it runs."""
    totals: dict[str, int] = {}

    class Monitor(import_tensorrt().IProgressMonitor):  # type: ignore[misc]
        @_failures.recorded
        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            totals[phase] = steps
            progress(phase, 0, steps)

        @_failures.recorded
        def step_complete(self, phase: str, step: int) -> bool:
            progress(phase, step + 1, totals[phase])
            return not _failures.any_raised()

        @_failures.recorded
        def phase_finish(self, phase: str) -> None:
            progress(phase, totals[phase], totals[phase])

    return Monitor()
