"""The nested arguments and results of a model: tuples, lists, mappings and dataclasses."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

# The keys that lead from the root to a leaf.
TreePath = tuple[Any, ...]


def children(node: Any) -> dict[Any, Any] | None:
    """The parts of a container by key, field name or position, or None for a leaf."""
    if isinstance(node, Mapping):
        return dict(node)
    if isinstance(node, tuple | list):
        return dict(zip(getattr(node, "_fields", range(len(node))), node, strict=True))
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def leaves(node: Any, path: TreePath = ()) -> list[tuple[TreePath, Any]]:
    """Every leaf with its path, in order."""
    parts = children(node)
    if parts is None:
        return [(path, node)]
    return [leaf for key, part in parts.items() for leaf in leaves(part, (*path, key))]


def map_leaves(function: Callable[[Any], Any], node: Any) -> Any:
    """A copy of the containers, with `function` applied to the leaves in the order of `leaves`."""
    parts = children(node)
    if parts is None:
        return function(node)
    mapped = {key: map_leaves(function, part) for key, part in parts.items()}
    if isinstance(node, tuple | list):
        return getattr(node, "_make", type(node))(list(mapped.values()))
    if isinstance(node, Mapping) and not isinstance(node, MutableMapping):
        return mapped
    result = copy.copy(node)
    for key, part in mapped.items():
        if isinstance(result, MutableMapping):
            result[key] = part
        else:
            object.__setattr__(result, key, part)  # it may be frozen
    return result


def same_items(first: Any, second: Any) -> bool:
    """Whether two lists or dicts hold the very same objects."""
    if isinstance(first, dict):
        return same_items([*first, *first.values()], [*second, *second.values()])
    return len(first) == len(second) and all(a is b for a, b in zip(first, second, strict=True))


def refill(container: Any, content: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(content)
