"""Shows blockwave's errors as Polygraphy shows its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from polygraphy.logger import G_LOGGER

from blockwave.errors import BlockwaveError


@contextmanager
def reported() -> Iterator[None]:
    """Polygraphy shows a traceback for any error but its own."""
    try:
        yield
    except BlockwaveError as error:
        G_LOGGER.critical(str(error))
