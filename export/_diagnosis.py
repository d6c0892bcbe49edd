"""Turns the exporter's many-page failures into one line that points at the caller's code."""

import logging
import re
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torch import fx

from blockwave._errors import BlockwaveError, InputError, summarize

_LIBRARY_FILE = re.compile(r"[/\\](torch|onnxscript|onnx_ir|sympy)[/\\]|contextlib\.py|^<")
_CHATTY_LOGGERS = (
    "torch.onnx",
    "torch.export",
    "torch._export",
    "torch.fx",
    "torch._subclasses",
    "onnxscript",
    "onnx_ir",
)


def _callers_line(frames: Iterable[tuple[str, int | None]]) -> str:
    from blockwave import __path__ as core
    from blockwave.export import __path__ as export
    from blockwave.models import __path__ as models

    ours = (*core, *export, *models)
    lines = [f" at {file}:{line}" for file, line in frames if not (_LIBRARY_FILE.search(file) or file.startswith(ours))]
    return lines[-1] if lines else ""


def describe_node(node: fx.Node, target: object = None) -> str:
    """The operation, and the line of the model that asked for it."""
    frames = re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    operation = getattr(target or node.target, "overloadpacket", node.target)
    return f"{getattr(operation, '__name__', operation)}{_callers_line((file, int(line)) for file, line in frames)}"


@contextmanager
def diagnosed(context: str) -> Iterator[None]:
    """Also quiets the exporter, whose warnings are about its own internals."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _CHATTY_LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            for category in (FutureWarning, DeprecationWarning):
                warnings.simplefilter("ignore", category)
            yield
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, BlockwaveError):
            cause = cause.__cause__
        place = _callers_line((frame.filename, frame.lineno) for frame in traceback.extract_tb(cause.__traceback__))
        kind = type(cause) if isinstance(cause, BlockwaveError) else InputError
        raise kind(f"{context}{place}: {summarize(cause)}") from error
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
