"""The errors that blockwave raises, and the boundaries that turn other exceptions into them."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# These come from the machine, whichever line raises them.
_NO_SIGN_OF_A_BUG = (OSError, ImportError, MemoryError)


class BlockwaveError(Exception):
    """A step failed. The first line of the message says why. This is the base of all of blockwave's errors."""


class InputError(BlockwaveError, ValueError):
    """An argument, a model, a tensor or a file is not acceptable."""


class UnavailableError(BlockwaveError, RuntimeError):
    """This machine lacks a library or a device that the step needs."""


class InternalError(BlockwaveError):
    """A bug in blockwave. The cause is chained to it."""


def summarize(error: BaseException) -> str:
    """The first line of an exception's message, or its type if it has none."""
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)


def internal_error(context: str, cause: BaseException) -> InternalError:
    return InternalError(f"{context}, because of a bug in blockwave: {type(cause).__name__}: {summarize(cause)}")


def is_our_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "blockwave"


def is_our_bug(error: BaseException) -> bool:
    """Whether a line of blockwave's own raised an exception that it had no reason to."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and is_our_frame(frames[-1]) and not isinstance(error, (BlockwaveError, *_NO_SIGN_OF_A_BUG))


@contextmanager
def explained(context: str, kind: type[BlockwaveError] = InputError) -> Iterator[None]:
    """For a call of another library on what the user gave: its exception becomes `kind`, after `context`.

    A `ValueError` in the block says what is wrong with the input, so keep the block to that call. For blockwave's own
    work, use `internal`.
    """
    try:
        yield
    except BlockwaveError:
        raise
    except Exception as error:
        if is_our_bug(error) and not isinstance(error, ValueError):
            raise internal_error(context, error) from error
        disk_is_full = isinstance(error, OSError) and error.errno in _DISK_FULL
        raise (BlockwaveError if disk_is_full else kind)(f"{context}: {_reason(error, context)}") from error


@contextmanager
def reading_fields(context: str) -> Iterator[None]:
    """For taking apart a stored document, where a missing field or a wrong type is the document's fault."""
    with explained(context):
        try:
            yield
        except KeyError as error:
            raise InputError(f"{context}: it has no {error}") from error
        except (TypeError, IndexError, AttributeError) as error:
            raise InputError(f"{context}: {summarize(error)}") from error


@contextmanager
def internal(context: str) -> Iterator[None]:
    """For blockwave's own work, which refuses bad input by name. So any other exception is a bug."""
    try:
        yield
    except BlockwaveError:
        raise
    except (OSError, MemoryError) as error:
        raise BlockwaveError(f"{context}: {_reason(error, context)}") from error
    except Exception as error:
        raise internal_error(context, error) from error


def _reason(error: Exception, context: str) -> str:
    if not isinstance(error, OSError) or not error.strerror:
        return summarize(error)
    if isinstance(error, FileNotFoundError) and error.filename and Path(error.filename).name not in context:
        return f"{error.strerror}: {error.filename}"
    return error.strerror
