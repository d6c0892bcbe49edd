"""The errors that blockwave raises, and the boundary that turns other libraries' into them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class BlockwaveError(Exception):
    """A step failed. The first line of the message says why."""


class InputError(BlockwaveError, ValueError):
    """An argument, a tensor or a file is not acceptable."""


class UnavailableError(BlockwaveError, RuntimeError):
    """This machine lacks a library or a device that the step needs."""


def summarize(error: BaseException) -> str:
    """The first line of an exception's message, or its type if it has none."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)


@contextmanager
def explained(context: str, kind: type[BlockwaveError] = InputError) -> Iterator[None]:
    """Re-raise any foreign exception as `kind`, with `context` in front of its summary."""
    try:
        yield
    except BlockwaveError:
        raise
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else summarize(error)
        if isinstance(error, FileNotFoundError) and error.filename and Path(error.filename).name not in context:
            reason = f"{reason}: {error.filename}"
        if isinstance(error, KeyError):
            reason = f"it has no {reason}"
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            kind = BlockwaveError  # no fault of the input's
        raise kind(f"{context}: {reason}") from error
