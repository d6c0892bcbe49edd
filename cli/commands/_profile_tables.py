"""The tables of `bench --profile`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

from blockwave.cli.console import format_seconds, print_table

if TYPE_CHECKING:
    from blockwave.runtime.backends import NodeTime

_MOST_ROWS = 20


def print_profile(times: Sequence["NodeTime"]) -> None:
    if any(time.origin for time in times):
        _print_groups(times, ["module", "class", "slowest line"], _module_of, _describe_module)
    else:
        _print_groups(times, ["node", "operator"], lambda time: time.name, lambda group: [group[0].operator])
    _print_groups(times, ["operator"], lambda time: time.operator, lambda group: [])


def _module_of(time: "NodeTime") -> str:
    return "(no module)" if time.origin is None else time.origin.module or "(the model)"


def _describe_module(group: Sequence["NodeTime"]) -> list[str]:
    by_line: dict[str, float] = defaultdict(float)
    for time in group:
        by_line[f"{time.origin.file}:{time.origin.line}" if time.origin and time.origin.file else ""] += time.seconds
    return [group[0].origin.module_class if group[0].origin else "", max(by_line, key=by_line.__getitem__)]


def _print_groups(
    times: Sequence["NodeTime"],
    headings: list[str],
    label_of: Callable[["NodeTime"], str],
    describe: Callable[[Sequence["NodeTime"]], list[str]],
) -> None:
    groups: dict[str, list[NodeTime]] = defaultdict(list)
    for time in times:
        groups[label_of(time)].append(time)
    slowest_first = sorted(groups.items(), key=lambda item: -_seconds_of(item[1]))
    rows = [([label, *describe(group)], group) for label, group in slowest_first[:_MOST_ROWS]]
    if rest := slowest_first[_MOST_ROWS:]:
        cells = [f"({len(rest)} more)", *[""] * (len(headings) - 1)]
        rows.append((cells, [time for _, group in rest for time in group]))
    total = _seconds_of(times) or 1.0
    click.echo()
    print_table(
        [*headings, "nodes", "time", "share"],
        [
            [*cells, str(len(group)), format_seconds(_seconds_of(group)), f"{_seconds_of(group) / total:.1%}"]
            for cells, group in rows
        ],
    )


def _seconds_of(times: Sequence["NodeTime"]) -> float:
    return sum(time.seconds for time in times)
