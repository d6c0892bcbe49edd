"""A merged tensor is a copy, where the model may have one tensor under two names. A write could tell them apart."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from blockwave.export.branches._source import Site
from blockwave.torch_internals import storage_of, times_changed, tree_leaves
from blockwave.trees import same_items


@dataclass
class _Group:
    """Tensors that may be one in the model: by its storage, each with how often it had been written to."""

    sites: list[Site]
    members: dict[Any, tuple[Tensor, int]]

    def written(self) -> set[Any]:
        return {storage for storage, (tensor, count) in self.members.items() if times_changed(tensor) != count}


class Sharing(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._groups: list[_Group] = []
        self._containers: list[tuple[Site, Any, Any]] = []
        self._made_in_call: set[Any] = set()
        self._spoiled: list[Site] = []

    def may_be_one(self, site: Site, *tensors: Tensor) -> None:
        group = _Group([site], {storage_of(tensor): (tensor, times_changed(tensor)) for tensor in tensors})
        for other in [other for other in self._groups if other.members.keys() & group.members.keys()]:
            self._groups = [kept for kept in self._groups if kept is not other]
            group = _Group(group.sites + other.sites, group.members | other.members)
        self._groups.append(group)

    def spoil(self, site: Site) -> None:
        self._spoiled.append(site)

    def must_not_change(self, site: Site, *containers: Any) -> None:
        self._containers += [(site, container, container.copy()) for container in containers]

    def read(self, values: Iterable[Any]) -> set[Any]:
        """Returns the storages of those that are tensors."""
        storages = {storage_of(value) for value in values if isinstance(value, Tensor)}
        for group in self._groups:
            if any(group.written() - {storage} for storage in storages & group.members.keys()):
                self._spoiled += group.sites
        return storages

    def spoiled_sites(self) -> list[Site]:
        """Once the model has returned, and its results have been read. What is older than the call outlives it."""
        lasting = [group for group in self._groups if group.written() and group.members.keys() - self._made_in_call]
        changed = [site for site, container, before in self._containers if not same_items(container, before)]
        return [*self._spoiled, *(site for group in lasting for site in group.sites), *changed]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.size or getattr(func, "__self__", None) is Tensor.shape:
            return func(*args, **(kwargs or {}))
        storages = self.read(tree_leaves((args, kwargs)))
        result = func(*args, **(kwargs or {}))
        self._made_in_call |= {storage_of(leaf) for leaf in tree_leaves(result) if isinstance(leaf, Tensor)} - storages
        return result
