"""Runs several clients' requests as few calls, so that one bad request fails alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from blockwave.errors import BlockwaveError
from blockwave.runtime.session import Session

Arrays = Sequence[np.ndarray]
Answer = Arrays | BlockwaveError


def answer_alone(session: Session, request: Arrays) -> Answer:
    try:
        return session.run(*request)
    except BlockwaveError as error:
        return error


def answer_merged(session: Session, requests: Sequence[Arrays], most_rows: int) -> list[Answer]:
    """Requests whose rows have the same shapes are joined along the first axis, up to `most_rows`."""
    answers: dict[int, Answer] = {}
    for group in _groups(requests, most_rows):
        members = [requests[index] for index in group]
        together = _run_together(session, members) if len(members) > 1 else None
        answers.update(zip(group, together or [answer_alone(session, one) for one in members], strict=True))
    return [answers[index] for index in range(len(requests))]


def _groups(requests: Sequence[Arrays], most_rows: int) -> Iterator[list[int]]:
    alike: defaultdict[object, list[int]] = defaultdict(list)
    for index, request in enumerate(requests):
        # Inputs that disagree on their row count would shift the rows of the requests after them.
        if len({array.shape[:1] for array in request}) == 1 and request[0].ndim and len(request[0]):
            alike[tuple((array.dtype, array.shape[1:]) for array in request)].append(index)
        else:
            yield [index]
    for indices in alike.values():
        group: list[int] = []
        rows = 0
        for index in indices:
            if group and rows + len(requests[index][0]) > most_rows:
                yield group
                group, rows = [], 0
            group.append(index)
            rows += len(requests[index][0])
        yield group


def _run_together(session: Session, requests: Sequence[Arrays]) -> list[Answer] | None:
    """None if the call fails, because it does not say whose request was at fault."""
    outputs = answer_alone(session, [np.concatenate(arrays) for arrays in zip(*requests, strict=True)])
    ends = np.cumsum([len(request[0]) for request in requests])
    if isinstance(outputs, BlockwaveError) or any(output.shape[:1] != (ends[-1],) for output in outputs):
        return None
    return list(zip(*(np.split(output, ends[:-1]) for output in outputs), strict=True))
