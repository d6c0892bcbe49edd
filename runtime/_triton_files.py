"""What goes in one version's folder, for each of Triton's back ends."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import onnx_ir as ir

from blockwave._contract import fft_conv_nodes
from blockwave._errors import InputError, explained
from blockwave._onnx_files import external_files, read_model
from blockwave._signature import Signature, read_signature, usual_sizes
from blockwave.plugins import cpu
from blockwave.plugins.portable._passes import replace_fft_convs
from blockwave.runtime._build import build_engine
from blockwave.runtime._load import engine_built_from, is_engine
from blockwave.runtime._manifest import Manifest, manifest_path
from blockwave.runtime._serving import ENGINE_FILE, ONNX_FILE

PLAN_FILE = "model.plan"
_PYTHON_FILE = "model.py"
_PYTHON_TEXT = '''"""Triton's entry point. The code is in the blockwave that the server's Python has installed."""

from blockwave.runtime._serving import TritonPythonModel

__all__ = ["TritonPythonModel"]
'''


@dataclass(frozen=True)
class Source:
    """An ONNX file with the engine that was built from it, or either one alone."""

    onnx: Path | None
    engine: Path | None

    @classmethod
    def find(cls, path: Path) -> "Source":
        if path.is_dir():
            found = [path / name for name in (ONNX_FILE, ENGINE_FILE) if (path / name).exists()]
            if not found:
                raise InputError(f"{path} holds no {ONNX_FILE}; give a folder from `blockwave deploy`, or a file")
            path = found[0]
        return cls(None, path) if is_engine(path) else cls(path, engine_built_from(path))

    def signature(self) -> Signature:
        if self.onnx is None:
            assert self.engine is not None
            return Manifest.read(self.engine).signature
        model = read_model(self.onnx)
        if any(not (d.dim_param or d.dim_value) for v in model.graph.output for d in v.type.tensor_type.shape.dim):
            # Other exporters leave sizes open that are in fact fixed.
            with suppress(onnx.shape_inference.InferenceError):
                model = onnx.shape_inference.infer_shapes(model)
        return read_signature(model)


@dataclass(frozen=True)
class Contents:
    """`engine` describes the engine among the files, whose ranges may be narrower than the model's."""

    engine: Manifest | None = None
    needs_library: bool = False
    notes: list[str] = field(default_factory=list)


def write_version(source: Source, backend: str, device: str | None, folder: Path) -> Contents:
    writers = {"python": _for_python, "onnxruntime": _for_onnxruntime, "tensorrt": _for_tensorrt}
    return writers[backend](source, device, folder)


def _for_python(source: Source, device: str | None, folder: Path) -> Contents:
    (folder / _PYTHON_FILE).write_text(_PYTHON_TEXT, encoding="utf-8")
    # Python would make this folder, and a server that watches the repository would load the model again.
    (folder / "__pycache__").write_text("This file keeps Python from writing here.\n", encoding="utf-8")
    if source.onnx is None and device == "cpu":
        raise InputError(f"{source.engine} is a TensorRT engine; a CPU takes the ONNX file")
    if source.onnx is not None:
        _copy_onnx(source.onnx, folder)
    if source.engine is None or device == "cpu":
        return Contents()
    return Contents(_copy_engine(source.engine, folder / ENGINE_FILE))


def _for_onnxruntime(source: Source, device: str | None, folder: Path) -> Contents:
    if source.onnx is None:
        raise InputError(f"{source.engine} is a TensorRT engine; the onnxruntime back end takes the ONNX file")
    model = read_model(source.onnx)
    native = bool(fft_conv_nodes(model)) and device == "cpu" and cpu.is_compiled()
    portable = bool(fft_conv_nodes(model)) and not native
    if portable or _scalars(read_signature(model)):
        _write_adapted(source.onnx, folder, portable)
    else:
        _copy_onnx(source.onnx, folder)
    slower = portable and device == "cpu"
    return Contents(None, native, ["the native kernel was not compiled, so this is the portable form"] * slower)


def _for_tensorrt(source: Source, device: str | None, folder: Path) -> Contents:
    if device == "cpu":
        raise InputError("the tensorrt back end runs only on a GPU")
    stored = Manifest.read(source.engine) if source.engine else None
    if source.engine and stored and not stored.plugin_layers and not _scalars(stored.signature):
        manifest = _copy_engine(source.engine, folder / PLAN_FILE)
    elif source.onnx:
        manifest = _build_plan(source.onnx, stored, folder / PLAN_FILE)
    else:
        flaw = "needs blockwave's Python plugin" if stored and stored.plugin_layers else "has scalar tensors"
        raise InputError(
            f"{source.engine} {flaw}, which Triton's tensorrt back end cannot load; "
            "give the ONNX file, to build an engine that it can, or use --backend python"
        )
    built = f"the engine has not been run. It was built with {manifest.package} {manifest.package_version}"
    if manifest.package == "tensorrt_rtx":
        return Contents(manifest, notes=[f"{built}, which Triton cannot load: run this command in its container"])
    return Contents(manifest, notes=[f"{built}, and the server needs that version and the same kind of GPU"])


def _build_plan(source: Path, stored: Manifest | None, plan: Path) -> Manifest:
    """For the same sizes as the engine that the user built, if there is one."""
    shapes = {}
    if stored:
        axes = stored.signature.axes
        corners = [{n: getattr(axis, at) for n, axis in axes.items()} for at in ("minimum", "usual", "maximum")]
        triples = zip(stored.signature.inputs, *map(stored.signature.shapes_at, corners), strict=True)
        shapes = {spec.name: triple for spec, *triple in triples if spec.shape}
    with tempfile.TemporaryDirectory(prefix="blockwave-") as scratch:
        adapted = _write_adapted(source, Path(scratch), portable=True)
        try:
            build_engine(adapted, plan, shapes)
        except InputError as error:
            raise InputError(f"{error} (run `blockwave build --shape` first)") from error
    return Manifest.read(plan)


def _scalars(signature: Signature) -> bool:
    return any(spec.shape == () and not spec.is_complex for spec in (*signature.inputs, *signature.outputs))


def _give_scalars_an_axis(model: ir.Model) -> None:
    """Triton's config cannot describe a scalar, and its own back ends compare the config with the model."""
    graph = model.graph

    def reshape(value: ir.Value, shape: list[int]) -> list[ir.Node]:
        sizes = ir.node("Constant", [], {"value": ir.tensor(shape, ir.DataType.INT64)})
        return [sizes, ir.node("Reshape", [value, sizes.outputs[0]])]

    for index, value in enumerate(graph.outputs):
        if value.shape is not None and not len(value.shape) and not value.is_graph_input():
            graph.extend(nodes := reshape(value, [1]))
            vector, name = nodes[-1].outputs[0], value.name
            value.name = f"{name}.scalar"
            vector.name, vector.type, vector.shape = name, value.type, ir.Shape([1])
            graph.outputs[index] = vector
    for value in graph.inputs:
        if value.shape is not None and not len(value.shape) and not value.is_initializer():
            uses = list(value.uses())
            graph.insert_before(graph[0], nodes := reshape(value, []))
            for node, position in uses:
                node.replace_input_with(position, nodes[-1].outputs[0])
            value.shape = ir.Shape([1])


def _write_adapted(source: Path, folder: Path, portable: bool) -> Path:
    sizes = usual_sizes(read_signature(read_model(source)).axes)
    with explained(f"cannot adapt {source} to Triton"):
        model = ir.load(source, format="protobuf")
        if portable:
            replace_fft_convs(model, sizes)
        _give_scalars_an_axis(model)
    ir.save(model, folder / ONNX_FILE, external_data=f"{ONNX_FILE}.data", size_threshold_bytes=1 << 20)
    return folder / ONNX_FILE


def _copy_engine(engine: Path, target: Path) -> Manifest:
    shutil.copyfile(engine, target)
    shutil.copyfile(manifest_path(engine), manifest_path(target))
    return Manifest.read(target)


def _copy_onnx(source: Path, folder: Path) -> None:
    """With the files that hold its weights, where it is too large for one."""
    shutil.copyfile(source, folder / ONNX_FILE)
    for location in external_files(read_model(folder / ONNX_FILE)):
        weights, target = source.parent / location, folder / location
        inside = all(
            p.resolve().is_relative_to(top.resolve()) for p, top in ((weights, source.parent), (target, folder))
        )
        if not inside or target.exists() or target.name.startswith(ENGINE_FILE):
            raise InputError(f"{source} keeps weights in '{location}', which must be a file of their own beside it")
        with explained(f"cannot copy {weights}, which holds weights of {source}"):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(weights, target)
