"""A model's config.pbtxt, made and changed through Triton's protobuf classes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

from blockwave.errors import InputError, explained
from blockwave.runtime.triton_server.layout import THREADS_PARAMETER
from blockwave.signature import Signature, describe_shape, graph_shape

Config = Any
CONFIG_FILE = "config.pbtxt"

_TYPES = {
    "bool": schema.TYPE_BOOL,
    "float16": schema.TYPE_FP16,
    "bfloat16": schema.TYPE_BF16,
    "float32": schema.TYPE_FP32,
    "float64": schema.TYPE_FP64,
    "complex64": schema.TYPE_FP32,
} | {
    name: schema.DataType.Value(f"TYPE_{name.upper()}")
    for name in (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
}
_LONGEST_DELAY_SECONDS = 3600
_ASSUMED_PARAMETER = "assume_independent_rows"
_KINDS = {"cpu": schema.ModelInstanceGroup.KIND_CPU, "gpu": schema.ModelInstanceGroup.KIND_GPU}
_THREADS = {"python": THREADS_PARAMETER, "onnxruntime": "intra_op_thread_count"}


@dataclass(frozen=True)
class Settings:
    """None keeps what the model's config already says, or else takes the default."""

    backend: str | None = None
    device: str | None = None
    max_batch: int | None = None
    max_delay_seconds: float | None = None
    instances: int | None = None
    threads: int | None = None
    assume_independent_rows: bool = False


def new_config(name: str, backend: str) -> Config:
    return schema.ModelConfig(name=name, backend=backend, instance_group=[schema.ModelInstanceGroup(count=1)])


def read_config(path: Path, whole: bool = False) -> Config:
    """A newer server has fields that these classes lack. `whole` refuses them, as a rewrite must."""
    with explained(f"cannot read {path}"):
        text = path.read_text(encoding="utf-8")
        return text_format.Parse(text, schema.ModelConfig(), allow_unknown_field=not whole)


def config_text(config: Config) -> str:
    return str(text_format.MessageToString(config, use_short_repeated_primitives=True))


def device_of(config: Config) -> str | None:
    kinds = {group.kind for group in config.instance_group}
    return next((device for device, kind in _KINDS.items() if kinds == {kind}), None)


def assumed_graphs(config: Config) -> list[str]:
    """The fingerprints of the graphs that the user has vouched for."""
    if _ASSUMED_PARAMETER not in config.parameters:
        return []
    return str(config.parameters[_ASSUMED_PARAMETER].string_value).split()


def set_assumed_graphs(config: Config, fingerprints: Collection[str]) -> None:
    if fingerprints:
        config.parameters[_ASSUMED_PARAMETER].string_value = " ".join(sorted(fingerprints))
    elif _ASSUMED_PARAMETER in config.parameters:
        del config.parameters[_ASSUMED_PARAMETER]


def check_tensors(signature: Signature, backend: str) -> None:
    for spec in (*signature.inputs, *signature.outputs):
        if spec.shape is None:
            raise InputError(f"'{spec.name}' has no stated rank, which Triton needs")
        if spec.dtype not in _TYPES:
            raise InputError(f"'{spec.name}' is {spec.dtype}, which cannot be served")
        if spec.dtype == "bfloat16" and backend != "tensorrt":
            raise InputError(
                f"'{spec.name}' is bfloat16, which the {backend} back end cannot carry; "
                "use --backend tensorrt, or export in float16"
            )


def set_tensors(config: Config, signature: Signature, max_batch: int) -> None:
    config.max_batch_size = max_batch
    for tensors, specs in ((config.input, signature.inputs), (config.output, signature.outputs)):
        del tensors[:]
        for spec in specs:
            shape = _without_batch(graph_shape(spec, spec.shape or ()), config)
            dims = [size if isinstance(size, int) and size else -1 for size in shape]
            # Triton has no scalars, so a client sends one as a vector of one element.
            tensor = tensors.add(name=spec.name, data_type=_TYPES[spec.dtype], dims=dims or [1])
            if max_batch and not dims:
                tensor.reshape.SetInParent()
    if max_batch:
        config.dynamic_batching.SetInParent()
    else:
        config.ClearField("dynamic_batching")


def _without_batch(shape: Sequence[Any], config: Config) -> Sequence[Any]:
    """The config of a batched model leaves out the first axis."""
    return shape[1:] if config.max_batch_size else shape


def interface(config: Config) -> set[str]:
    """Each tensor as a client sees it."""
    return {
        f"{role} '{tensor.name}' {schema.DataType.Name(tensor.data_type).removeprefix('TYPE_')} "
        + describe_shape([-1, *tensor.dims] if config.max_batch_size else tensor.dims)
        for role, tensors in (("input", config.input), ("output", config.output))
        for tensor in tensors
    }


def set_warm_up(config: Config, signature: Signature, shapes: Sequence[Sequence[int]] | None) -> None:
    """Zeros, because Triton's random data is random bytes, among them NaN and huge indices."""
    del config.model_warmup[:]
    if shapes is None:
        return
    sample = config.model_warmup.add(name="zeros", batch_size=1)
    for spec, shape in zip(signature.inputs, shapes, strict=True):
        tensor = sample.inputs[spec.name]
        tensor.data_type, tensor.zero_data = _TYPES[spec.dtype], True
        tensor.dims.extend(_without_batch(graph_shape(spec, shape), config) or [1])


def warm_up_fits(config: Config, signature: Signature) -> bool:
    for sample in config.model_warmup:
        if set(sample.inputs) != {spec.name for spec in signature.inputs}:
            return False
        rows = [sample.batch_size] if config.max_batch_size else []
        shapes = [[*rows, *sample.inputs[spec.name].dims][: len(spec.shape or ())] for spec in signature.inputs]
        try:
            signature.sizes_of(shapes)
        except InputError:
            return False
    return True


def apply_settings(config: Config, settings: Settings) -> None:
    if settings.max_delay_seconds is not None:
        if not config.max_batch_size:
            raise InputError("--max-delay is the wait for a batch to fill, and this model is not batched")
        if not 0 <= settings.max_delay_seconds <= _LONGEST_DELAY_SECONDS:
            raise InputError("--max-delay must be from 0 to an hour")
        config.dynamic_batching.max_queue_delay_microseconds = round(settings.max_delay_seconds * 1e6)
    if settings.threads is not None:
        if config.backend not in _THREADS:
            raise InputError(f"--threads does not apply to the {config.backend} back end")
        config.parameters[_THREADS[config.backend]].string_value = str(settings.threads)
    if not config.instance_group and (settings.device or settings.instances):
        config.instance_group.add(count=1)
    for group in config.instance_group:
        group.count = settings.instances or group.count
        group.kind = _KINDS[settings.device] if settings.device else group.kind
        if settings.device == "cpu":
            del group.gpus[:]
    if config.backend == "onnxruntime" and device_of(config) != "cpu":
        # The CUDA provider rounds products to TF32 by default, which ruins a matrix DFT.
        accelerators = config.optimization.execution_accelerators.gpu_execution_accelerator
        if not any(accelerator.name == "cuda" for accelerator in accelerators):
            accelerators.add(name="cuda", parameters={"use_tf32": "0"})
