"""Matches the names in a checkpoint to a model's, where one of them was wrapped in another module."""

from collections import Counter
from collections.abc import Collection, Iterator

# What DataParallel, torch.compile, activation checkpointing and Lightning Fabric put into the names of the weights.
_WRAPPERS = ("module", "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module", "_forward_module")


def plain(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def prefixes_of(name: str) -> Iterator[str]:
    """For `a.b.c`: nothing, `a.` and `a.b.`."""
    yield ""
    yield from (name[: index + 1] for index, letter in enumerate(name) if letter == ".")


def likely_prefixes(stored: Collection[str], wanted: Collection[str]) -> list[tuple[str, str]]:
    """Each prefix of the file's names, with the model's that it would stand for. Those that match most come first."""
    shared = set.intersection(*(set(prefixes_of(name)) for name in wanted)) if wanted else set()
    endings = {own: {name.removeprefix(own) for name in wanted} for own in sorted(shared)}
    matches = Counter(
        (prefix, own)
        for name in stored
        for prefix in prefixes_of(name)
        for own in endings
        if name.removeprefix(prefix) in endings[own]
    )
    # `model.net.` for `net.` says no more than `model.` for nothing.
    shortest: dict[frozenset[str], tuple[str, str]] = {}
    for prefix, own in sorted(matches, key=lambda pair: (-matches[pair], len(pair[1]))):
        matched = frozenset(n for n in stored if n.startswith(prefix) and n.removeprefix(prefix) in endings[own])
        shortest.setdefault(matched, (prefix, own))
    return list(shortest.values())
