"""The trials' outcomes, in Markdown."""

import statistics
from collections.abc import Mapping

from benchmarks.harness import milliseconds
from benchmarks.tables import print_table
from zoo.trial import Outcome

Trials = Mapping[str, Mapping[str, Outcome]]
_HEADINGS = ["model", "exports", "dynamic", "engine", "error", "ms", "over eager", "over stock"]
_CHECKED = ("fixed", "dynamic", "engine")


def print_trials(trials: Trials) -> None:
    print_table(_HEADINGS, [*(_row(name, outcomes) for name, outcomes in trials.items()), _totals(trials)])
    print()
    for name, outcomes in trials.items():
        # A model that fails at a fixed size mostly fails in the same way at a dynamic one.
        stages = {outcomes[stage].failure: stage for stage in reversed(_CHECKED) if stage in outcomes}
        for failure, stage in reversed(stages.items()):
            if failure:
                print(f"- {name}, {stage}: {failure}")


def _row(name: str, outcomes: Mapping[str, Outcome]) -> list[str]:
    verdicts = ["-" if stage not in outcomes else "**no**" if outcomes[stage].failure else "yes" for stage in _CHECKED]
    error = outcomes.get("fixed", Outcome()).value
    over_eager, over_stock = (_ratio(_gain(outcomes, peer)) for peer in ("eager", "stock"))
    return [
        name,
        *verdicts,
        "-" if error is None else f"{error:.0e}",
        milliseconds(_seconds(outcomes).get("blockwave")),
        over_eager,
        outcomes.get("stock", Outcome()).failure or over_stock,
    ]


def _totals(trials: Trials) -> list[str]:
    cells = ["all, and geometric means"]
    for stage in _CHECKED:
        tried = [outcomes[stage] for outcomes in trials.values() if stage in outcomes]
        cells.append(f"{sum(not outcome.failure for outcome in tried)} of {len(tried)}")
    cells += ["", ""]
    for peer in ("eager", "stock"):
        gains = [gain for outcomes in trials.values() if (gain := _gain(outcomes, peer))]
        cells.append(f"{_ratio(statistics.geometric_mean(gains))}, of {len(gains)}" if gains else "-")
    return cells


def _seconds(outcomes: Mapping[str, Outcome]) -> Mapping[str, float]:
    return outcomes.get("speed", Outcome()).value or {}


def _gain(outcomes: Mapping[str, Outcome], peer: str) -> float | None:
    seconds = _seconds(outcomes)
    return seconds[peer] / seconds["blockwave"] if peer in seconds else None


def _ratio(gain: float | None) -> str:
    return "-" if gain is None else f"{gain:.0f}" if gain >= 10 else f"{gain:.2f}"
