"""Checks an exported model against the PyTorch model that it came from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from blockwave.errors import BlockwaveError, InputError
from blockwave.files import StrPath
from blockwave.runtime.backends import load
from blockwave.runtime.session import Session, origin_of
from blockwave.runtime.tensors import as_input
from blockwave.runtime.validation._locate import locate
from blockwave.runtime.validation._report import Report
from blockwave.runtime.validation._torch_reference import TorchReference
from blockwave.runtime.validation._validation import Validation, precision_for
from blockwave.torch_calls import call_for_inputs

if TYPE_CHECKING:
    import torch


def validate(
    model: "torch.nn.Module",
    exported: StrPath | Session,
    args: Any,
    *,
    kwargs: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    picture: StrPath | None = None,
) -> Report:
    """Compare an exported model with the PyTorch model, on `args` and on further values and sizes.

    Args:
        model: The PyTorch model. It runs in evaluation mode.
        exported: An ONNX file, an engine, or a session from `load`.
        args: Arguments of `forward`, as for `export`. Real data makes the best test.
        kwargs: Arguments by keyword, as for `export`, in any order.
        tolerance: The relative error allowed on `args`. By default, each element is allowed what rounding explains.
        picture: A PNG file to write if an image or a waveform differs, which shows where.

    Returns:
        The report. A mismatch raises nothing: the report has not passed, and names the first module that differs.

    Raises:
        InputError: If `args` do not fit the exported model, or the PyTorch model fails on them.
        UnavailableError: If this machine cannot run the file, such as an engine where there is no GPU.
    """
    session = exported if isinstance(exported, Session) else load(exported)
    call = call_for_inputs(model, args, kwargs, [spec.name for spec in session.inputs])
    if len(call.tensors) != len(session.inputs):
        raise InputError(f"the exported model takes {len(session.inputs)} tensors, but {len(call.tensors)} were given")
    reference = TorchReference(model, call)
    validation = Validation(reference, session, precision_for(reference, session, tolerance))
    # Both sides get the values as the exported model holds them, so that rounding them is no error.
    report = validation.run(list(map(as_input, call.tensors, session.inputs)))
    if validation.first_failure is None:
        return report
    if picture is not None and validation.differing_image is not None:
        from blockwave.runtime.validation._picture import save_difference, save_spectrograms

        expected, found, is_audio = validation.differing_image
        (save_spectrograms if is_audio else save_difference)(expected, found, picture)
        report = replace(report, picture=str(picture))
    if (onnx_file := origin_of(session).onnx_file) is None:
        return report
    try:
        module, diagnosis = locate(
            reference, onnx_file, session.backend, validation.first_failure, validation.precision
        )
    except BlockwaveError as error:
        module, diagnosis = None, f"the module at fault could not be found: {error}"
    return replace(report, module=module, diagnosis=diagnosis)
