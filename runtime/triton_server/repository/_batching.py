"""Whether a server may join different clients' requests along a model's first axis."""

import re
from collections.abc import Sequence

import numpy as np

from blockwave.errors import BlockwaveError, InputError
from blockwave.runtime.session import Session
from blockwave.runtime.tensors import kind_of
from blockwave.signature import Axis, Signature, axes_in, describe_shape, follow_equalities

_GUESSED_SIZE = 64
# Far above rounding, which may differ with the batch size, and far below any real dependence.
_MIXING = {"float16": 2e-2, "float32": 1e-3}
_FLIPPED_SHARE = 0.01


def batch_axis(signature: Signature) -> str:
    """The dynamic axis that leads every input and output. Raises with the reason if there is none."""
    if not signature.inputs:
        raise InputError("it has no input")
    name = (signature.inputs[0].shape or (0,))[0]
    for role, specs in (("input", signature.inputs), ("output", signature.outputs)):
        for spec in specs:
            shape = spec.shape or ()
            found = f"{role} '{spec.name}' has shape {describe_shape(shape)}"
            if not isinstance(name, str):
                raise InputError(f"{found}, with no dynamic first axis")
            if shape[:1] != (name,):
                raise InputError(f"{found}, which does not start with the batch axis {name}")
            if any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", str(size)) for size in shape[1:]):
                raise InputError(f"{found}, where a later axis depends on the batch axis {name}")
    assert isinstance(name, str)
    axis = signature.axes[name]
    if axis.minimum > 1 or axis.divisor > 1:
        raise InputError(f"its first axis {name} must be {axis}")
    if any(name in axes_in(condition) for condition in signature.conditions):
        raise InputError(f"its first axis {name} is tied to another axis")
    return name


def sample_shapes(signature: Signature, fixed: dict[str, int]) -> list[tuple[int, ...]]:
    """Input shapes of the size that the model was exported at, but for the axes in `fixed`."""
    sizes = {name: axis.usual or _guess(axis) for name, axis in signature.axes.items()}
    return signature.shapes_at(follow_equalities(signature.conditions, sizes | fixed))


def _guess(axis: Axis) -> int:
    wanted = min(max(_GUESSED_SIZE, axis.minimum), axis.maximum or max(_GUESSED_SIZE, axis.minimum))
    return wanted - (wanted - axis.minimum) % axis.divisor


def rows_mix(session: Session, signature: Signature) -> bool | None:
    """Whether two rows give other results together than alone, or None if the trial cannot run.

    Shapes cannot tell: the first axis may be time, or the model may take a mean over it.
    """
    name = batch_axis(signature)
    if signature.axes[name].maximum == 1:
        return False
    random = np.random.default_rng(0)
    shapes = sample_shapes(signature, {name: 2})
    pair = [_two_rows(shape, spec.dtype, random) for shape, spec in zip(shapes, signature.inputs, strict=True)]
    try:
        together = session.run(*pair)
        alone = [session.run(*(array[row : row + 1] for array in pair)) for row in range(2)]
    except BlockwaveError:
        return None
    halved = any(spec.dtype == "float16" for spec in (*signature.inputs, *signature.outputs))
    limit = _MIXING["float16" if halved else "float32"]
    return any(
        _differ(both[row : row + 1], one, limit)
        for row in range(2)
        for both, one in zip(together, alone[row], strict=True)
    )


def _two_rows(shape: Sequence[int], dtype: str, random: np.random.Generator) -> np.ndarray:
    """From 0 to 1, which most models take, and with unlike means, so that a batch statistic shows."""
    values = random.random(shape)
    values[0] /= 4
    return (values if kind_of(dtype) in ("float", "complex") else values.round()).astype(dtype)


def _differ(first: np.ndarray, second: np.ndarray, limit: float) -> bool:
    if first.shape != second.shape:
        return True
    if kind_of(first.dtype.name) in ("bool", "int"):
        return bool(np.count_nonzero(first != second) > _FLIPPED_SHARE * first.size)
    finite = np.isfinite(second)
    if (np.isfinite(first) != finite).any():
        return True
    wide = second[finite].astype(np.complex128)
    return bool(np.linalg.norm(first[finite] - wide) > limit * np.linalg.norm(wide))
