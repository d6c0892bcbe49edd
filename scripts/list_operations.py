"""Rewrites the table in docs/operations.md from export's rules. Run it after adding one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from blockwave.export.capture._interception import _REPLACEMENTS
from blockwave.export.lowering._complex_rules import COMPLEX_RULES
from blockwave.export.lowering._corrections import CORRECTIONS
from blockwave.export.lowering._matrix_rules import MATRIX_RULES, MOST_ROWS
from blockwave.export.lowering._real_rules import REAL_RULES
from blockwave.export.lowering._refusals import REFUSALS
from blockwave.export.lowering._rules import RULES

PAGE = Path(__file__).parents[1] / "docs/operations.md"
START, END = "<!-- Written by scripts/list_operations.py -->\n", "<!-- End of the written part -->\n"


def names_of(operations: Iterable[Any]) -> set[str]:
    """The public ATen operators among them, as a model spells them."""
    packets = {str(getattr(operation, "overloadpacket", operation)) for operation in operations}
    names = {packet.removeprefix("aten.") for packet in packets if packet.startswith("aten.")}
    return {spelling(name) for name in names if not name.startswith(("_", "sym_", "lift_"))}


def spelling(name: str) -> str:
    module, _, function = name.partition("_")
    return f"{module}.{function}" if module in ("fft", "linalg", "special") else name


def table() -> str:
    rows = {
        "transforms": _REPLACEMENTS,
        f"real and complex matrices of up to {MOST_ROWS} rows": MATRIX_RULES,
        "complex tensors": COMPLEX_RULES,
        "real tensors, where `torch.onnx` fails or gives other values": [*REAL_RULES, *RULES, *CORRECTIONS],
        "[refused with some arguments](export.md#calls-that-are-refused)": REFUSALS,
    }
    lines = [f"| {kind} | `{'`, `'.join(sorted(names_of(rules)))}` |\n" for kind, rules in rows.items()]
    return "".join(["\n| rules for | operations |\n|---|---|\n", *lines, "\n"])


def updated_page() -> str:
    before, _, rest = PAGE.read_text().partition(START)
    return before + START + table() + END + rest.partition(END)[2]


if __name__ == "__main__":
    PAGE.write_text(updated_page())
