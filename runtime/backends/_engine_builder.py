"""From an ONNX file to a TensorRT engine and its manifest."""

import functools
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx

from blockwave.errors import BlockwaveError, InputError, UnavailableError, explained
from blockwave.files import StrPath, file_digest, replacing
from blockwave.graph import (
    all_nodes,
    check_constant_inputs,
    has_size_checks,
    implementation_of,
    model_digest,
    operator_nodes,
    operators_in,
    read_model,
    stored_calls,
)
from blockwave.ops import DOMAIN
from blockwave.plugins.choice import OPERATORS_OF
from blockwave.plugins.cuda import require_kernels
from blockwave.plugins.cuda.driver import gpu_count
from blockwave.plugins.tensorrt import failures, library_path, register
from blockwave.plugins.tensorrt.bindings import (
    create_builder,
    import_tensorrt,
    logger,
    register_nvidia_plugins,
    require_plugin_parsing,
)
from blockwave.runtime.backends._adapting import take_native_nodes, write_adapted, write_rewritten
from blockwave.runtime.backends._build_errors import describe_parser_error, locate_failure
from blockwave.runtime.backends._devices import context_of, current_gpu
from blockwave.runtime.backends._float64_nodes import first_float64_step
from blockwave.runtime.backends._manifest import Manifest
from blockwave.runtime.backends._optimization_profile import Shapes, profile_shapes, with_profile
from blockwave.runtime.backends._size_operands import calls_with_too_many_sizes
from blockwave.signature import Signature, graph_shape, read_signature

Progress = Callable[[str, int, int], None]


def build_engine(
    onnx_path: StrPath,
    engine_path: StrPath,
    shapes: Shapes | None = None,
    *,
    tf32: bool = False,
    timing_cache: StrPath | None = None,
    progress: Progress | None = None,
    embed_plugin: bool = False,
) -> None:
    """Build a TensorRT engine, in the precision of the ONNX file.

    The file's Fourier transforms become plugin layers, so the engine then needs blockwave's plugin. Where that cannot
    be used they stay matrix products, with a warning. Steps in float64 run in float32, with a warning too.

    Args:
        onnx_path: The ONNX file.
        engine_path: The engine to write. Its manifest, `<engine_path>.json`, goes beside it.
        shapes: The optimization profile: each dynamic input's (smallest, usual, largest) shape, by name. An axis that
            was exported with an upper bound needs none.
        tf32: Let float32 products keep only three digits, for speed.
        timing_cache: A file that makes later builds quicker. It is made if it does not exist.
        progress: Called with a phase's name, the steps done and the steps in all.
        embed_plugin: Put the plugin library into the engine, if the model needs it. The engine is then an executable:
            opening it runs that code.

    Raises:
        InputError: If the file cannot be read, or `shapes` does not fit it.
        UnavailableError: If TensorRT is not installed or cannot start CUDA, or the plugin was not compiled.
        BlockwaveError: If TensorRT cannot build the model. An earlier engine is then kept.
    """
    source, engine = Path(onnx_path), Path(engine_path)
    if source.resolve() == engine.resolve():
        raise InputError(f"the engine would replace its own source, {source}")
    model = read_model(source)
    check_constant_inputs(model)
    _refuse_misread_nodes(model)
    signature = with_profile(read_signature(model), shapes or {}, corners_must_be_legal=has_size_checks(model))
    trt = import_tensorrt()

    with (
        replacing(engine) as staged,
        failures.watching(f"TensorRT cannot build {source}") as failure_log,
        _adapted(model, source, signature) as parsed,
    ):
        failure_log.explain = functools.partial(locate_failure, model)
        builder = create_builder()
        plugin_nodes = [node for node in operator_nodes(model) if node.op_type in OPERATORS_OF["tensorrt"]]
        network, _parser = parse_network(builder, parsed, len(plugin_nodes), failure_log)
        config = _configure(builder, signature, tf32)
        plugin_layers = count_plugin_layers(network)
        embeds_plugin = bool(embed_plugin and plugin_layers)
        if embeds_plugin:
            config.plugins_to_serialize = [str(library_path())]
        cache = _attach_timing_cache(config, timing_cache)
        monitor = config.progress_monitor = _monitor(progress or (lambda phase, done, total: None))
        plan = builder.build_serialized_network(network, config)
        del monitor  # held until here, because the config does not keep it alive
        if plan is None:
            raise failure_log.error("the builder gave no reason")
        staged.write_bytes(plan)
        Manifest(
            package=trt.__name__,
            package_version=trt.__version__,
            engine_sha256=file_digest(staged),
            onnx_sha256=model_digest(source),
            implementation=implementation_of(model, "plugin" if plugin_nodes else "portable"),
            plugin_layers=plugin_layers,
            tf32=tf32,
            signature=signature,
            embeds_plugin=embeds_plugin,
        ).write(staged)
    if timing_cache is not None and cache is not None:
        with replacing(timing_cache) as staged:
            staged.write_bytes(cache.serialize())


@contextmanager
def _adapted(model: onnx.ModelProto, source: Path, profile: Signature) -> Iterator[Path]:
    """The file to parse. `model` gets its native nodes."""
    implemented: tuple[str, ...] = OPERATORS_OF["tensorrt"]
    # Only a file of stored calls alone can do without the plugin.
    if not operators_in(model) & set(implemented) and stored_calls(model) and (reason := _why_no_plugin()):
        warnings.warn(f"the engine gets the slower portable form: {reason}", RuntimeWarning, stacklevel=1)
        implemented = ()
    if left := calls_with_too_many_sizes(model, profile) if implemented else []:
        warnings.warn(
            f"{len(left)} of the transforms, from node '{left[0].name}' on, get the slower portable form: "
            "for the plugin, TensorRT would reserve over 1 GiB for their dynamic sizes; narrow the profile",
            RuntimeWarning,
            stacklevel=1,
        )
    if place := first_float64_step(model):
        warnings.warn(
            f"TensorRT has no float64, so the engine runs those steps in float32, from {place} on; validate it",
            RuntimeWarning,
            stacklevel=1,
        )
    has_new_nodes = take_native_nodes(model, implemented, [call.op_type for call in left])
    _refuse_misread_nodes(model)
    with tempfile.TemporaryDirectory(prefix="blockwave-") as name:
        folder, for_rtx = Path(name), import_tensorrt().__name__ == "tensorrt_rtx"
        rewritten = write_rewritten(model, source, implemented, folder, for_rtx, profile)
        yield rewritten or (write_adapted(model, source, implemented, folder) if has_new_nodes else source)


def _why_no_plugin() -> str | None:
    try:
        register()
        require_plugin_parsing()
        if gpu_count():
            with context_of(current_gpu()):
                require_kernels()
    except UnavailableError as error:
        return str(error)
    return None


def _refuse_misread_nodes(model: onnx.ModelProto) -> None:
    for node in all_nodes(model):
        if node.op_type == "SpaceToDepth" and any(a.name == "mode" and a.s == b"CRD" for a in node.attribute):
            raise InputError(
                f"TensorRT would read SpaceToDepth node '{node.name}' in DCR order, not its CRD; "
                "`blockwave optimize` rewrites it"
            )
    for node in operator_nodes(model):
        for attribute in node.attribute:
            if any(not -(2**31) <= value < 2**31 for value in (attribute.i, *attribute.ints)):
                raise InputError(f"TensorRT would cut '{attribute.name}' of node '{node.name}' to 32 bits")


def parse_network(builder: Any, source: Path, operator_count: int, failure_log: failures.FailureLog) -> tuple[Any, Any]:
    """The network, and the parser, which owns its weights."""
    trt = import_tensorrt()
    register_nvidia_plugins()
    if operator_count:
        register()
        require_plugin_parsing()
    # TensorRT 11 is always strongly typed, and may drop the flag.
    flag = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if flag is None else 1 << int(flag))
    parser = trt.OnnxParser(network, logger())
    if not parser.parse_from_file(str(source)):
        failure_log.messages[:0] = [
            describe_parser_error(parser.get_error(index)) for index in range(parser.num_errors)
        ]
        raise failure_log.error("the parser gave no reason")
    if count_plugin_layers(network) < operator_count:
        raise BlockwaveError(
            f"{failure_log.context}: it made direct convolutions of blockwave's nodes, "
            "as it does where a node lacks the attribute plugin_namespace; export the model again"
        )
    return network, parser


def count_plugin_layers(network: Any) -> int:
    """Ours only: the parser makes plugin layers of some standard operators too."""
    return sum(_plugin_namespace(network.get_layer(index)) == DOMAIN for index in range(network.num_layers))


def _plugin_namespace(layer: Any) -> str | None:
    trt = import_tensorrt()
    if layer.type != trt.LayerType.PLUGIN_V3:
        return None
    layer.__class__ = trt.IPluginV3Layer  # the bindings give every layer the base class
    return str(layer.plugin.get_capability_interface(trt.PluginCapabilityType.CORE).plugin_namespace)


def _configure(builder: Any, signature: Signature, tf32: bool) -> Any:
    config = builder.create_builder_config()
    (config.set_flag if tf32 else config.clear_flag)(import_tensorrt().BuilderFlag.TF32)
    if ranges := profile_shapes(signature):
        profile = builder.create_optimization_profile()
        for spec in (spec for spec in signature.inputs if spec.name in ranges):
            profile.set_shape(spec.name, *(graph_shape(spec, shape) for shape in ranges[spec.name]))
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
        @failures.recorded
        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            totals[phase] = steps
            progress(phase, 0, steps)

        @failures.recorded
        def step_complete(self, phase: str, step: int) -> bool:
            progress(phase, step + 1, totals[phase])
            return not failures.any_raised()

        @failures.recorded
        def phase_finish(self, phase: str) -> None:
            progress(phase, totals[phase], totals[phase])

    return Monitor()
