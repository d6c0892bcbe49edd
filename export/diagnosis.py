"""Turns PyTorch's many-page failures into one line that points at the caller's code."""

import functools
import importlib
import logging
import re
import sysconfig
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import fx

from blockwave.errors import BlockwaveError, InputError, internal_error, is_our_bug, summarize
from blockwave.torch_internals import (
    TRACER_LOGGERS,
    GuardOnDataDependentSymNode,
    is_missing_translation,
    no_partial_graphs,
    untraceable_operator,
)

_LIBRARY_FILE = re.compile(r"[/\\](torch|onnxscript|onnx_ir|sympy|numpy)[/\\]|contextlib\.py|^<")
_STANDARD_LIBRARY = re.compile(rf"{re.escape(sysconfig.get_path('stdlib'))}/(?!(site|dist)-packages/)")
_TYPED_CODE = re.compile(r"<(string|stdin|i?python-input)")
_OUR_PACKAGES = ("blockwave", "blockwave.export", "blockwave.models")

_SIZE_FROM_VALUES = (
    "a size or an index here depends on the values in a tensor, which an export cannot know; "
    "keep the shapes fixed, and select with a mask and torch.where"
)


def state_error(name: str) -> InputError:
    return InputError(
        f"the model changes its own '{name}' as it runs, which an ONNX file cannot do; "
        "make that state an input and an output"
    )


def state_warning(name: str) -> str:
    return f"the model changes '{name}' on every call, but the file always does what the first call does"


def describe_node(node: fx.Node, target: object = None) -> str:
    """The operation, and the line of the model that asked for it."""
    operation = getattr(target or node.target, "overloadpacket", node.target)
    return f"{getattr(operation, '__name__', operation)}{node_line(node)}"


def node_line(node: fx.Node) -> str:
    frames = re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    return model_line((file, int(line)) for file, line in frames)


def model_line(frames: Iterable[tuple[str, int | None]]) -> str:
    """Where the innermost frame of the user's own code is, as words to end a phrase with. Empty if none is."""
    theirs = [(file, line) for file, line in frames if is_model_file(file)]
    return " at {}:{}".format(*theirs[-1]) if theirs else ""


@functools.cache
def is_model_file(file: str) -> bool:
    ours = tuple(f"{Path(str(importlib.import_module(name).__file__)).parent}/" for name in _OUR_PACKAGES)
    return not (_LIBRARY_FILE.search(file) or _STANDARD_LIBRARY.match(file) or file.startswith(ours))


def any_line(frames: Iterable[tuple[str, int | None]]) -> str:
    """As `model_line`, but also for code that is in no file, as in `python -c`."""
    theirs = [(file, line) for file, line in frames if _TYPED_CODE.match(file) or is_model_file(file)]
    return " at {}:{}".format(*theirs[-1]) if theirs else ""


@contextmanager
def quiet_exporter() -> Iterator[None]:
    """The exporter's logs and warnings are about its own internals."""
    levels = {logger: logger.level for logger in map(logging.getLogger, (*TRACER_LOGGERS, "onnxscript", "onnx_ir"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), no_partial_graphs():
            for category in (FutureWarning, DeprecationWarning):
                warnings.simplefilter("ignore", category)
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def running_user_code(context: str) -> Iterator[None]:
    """For a block that runs or traces the user's code. A failure is `InputError`, with the line that it came from."""
    with quiet_exporter():
        try:
            yield
        except Exception as error:
            cause = _root_cause(error)
            if is_our_bug(cause):
                raise internal_error(context, cause) from error
            kind = type(cause) if isinstance(cause, BlockwaveError) else InputError
            raise kind(f"{context}{_line_of(cause) or _line_of(error)}: {_reason(cause)}") from error


@contextmanager
def transforming_graph(context: str) -> Iterator[None]:
    """For blockwave's own passes. They refuse what they cannot do by name, so any other failure is a bug."""
    with quiet_exporter():
        try:
            yield
        except Exception as error:
            cause = _root_cause(error)
            if isinstance(cause, BlockwaveError):
                raise type(cause)(f"{context}: {summarize(cause)}") from error
            if isinstance(cause, GuardOnDataDependentSymNode) or is_missing_translation(cause):
                raise InputError(f"{context}: {_reason(cause)}") from error
            raise internal_error(context, cause) from error


def _reason(error: BaseException) -> str:
    if isinstance(error, GuardOnDataDependentSymNode):
        return _SIZE_FROM_VALUES
    if operator := untraceable_operator(error):
        return f"{operator} does not export, as a trace cannot tell its shape; write it with other operations"
    if isinstance(error, KeyError):
        return f"there is no key {error}"
    # The first line of an error in a branch of torch.cond says only what kind it is.
    if explanation := re.search(r"^ *Explanation: (?:.*: got \w+\(.(.*).\)|(.*))$", str(error), re.MULTILINE):
        return explanation[1] or explanation[2]
    return "this assertion fails" if isinstance(error, AssertionError) and not error.args else summarize(error)


def _root_cause(error: BaseException) -> BaseException:
    """PyTorch wraps an exception in several of its own."""
    while error.__cause__ and not isinstance(error, BlockwaveError):
        error = error.__cause__
    return error


def _line_of(error: BaseException) -> str:
    return any_line((frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__))
