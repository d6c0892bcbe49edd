"""A sum of products over labelled axes, as the cheapest MatMul that the layout allows."""

from collections.abc import Sequence
from dataclasses import dataclass

from blockwave.plugins.portable.labelled import costs
from blockwave.plugins.portable.labelled._tensor import Label, LabelledTensor, runs_of


@dataclass(frozen=True)
class _Layout:
    """The data as (lead, over, free) with the matrix on its left, or as (lead, free, over) with it on the right."""

    lead: list[Label]
    over: list[Label]
    free: list[Label]
    matrix_on_left: bool

    def order(self, middle: Sequence[Label]) -> list[Label]:
        return [*self.lead, *middle, *self.free] if self.matrix_on_left else [*self.lead, *self.free, *middle]


def contract(
    data: LabelledTensor, matrix: LabelledTensor, over: Sequence[Label], into: Sequence[Label], home: Sequence[Label]
) -> LabelledTensor:
    """Sum over the labels `over`; the matrix's labels `into` take their place, in that order.

    Its other labels pair up with the data's. `home` is the order that the data should end in:
    where the data must move anyway, it moves towards that.
    """
    over = [label for label in data.labels if label in over]
    paired = [label for label in data.labels if label in matrix.labels and label not in over]
    others = [label for label in data.labels if label not in over and label not in paired]
    at_home = sorted(paired + others, key=home.index)
    place = sum(home.index(label) < min(map(home.index, over), default=0) for label in at_home)
    orders = [data.labels, [*at_home[:place], *over, *at_home[place:]], [*paired, *others, *over]]
    layouts = [layout for order in orders if (layout := _layout(order, over, paired))]

    def cost_of_product(layout: _Layout) -> float:
        count, inner, made, free = (
            data.count(layout.lead),
            data.count(over),
            matrix.count(into),
            data.count(layout.free),
        )
        if layout.matrix_on_left:
            return costs.matmul(count, made, inner, free, matrix.count(), data.count())
        return costs.matmul(count, free, inner, made, data.count(), matrix.count())

    layout = min(layouts, key=lambda layout: data.cost_to_arrange(layout.order(over)) + cost_of_product(layout))
    lead = runs_of(layout.lead, lambda label: label in paired)
    sides = [into, over] if layout.matrix_on_left else [over, into]
    factor = matrix.arrange([*layout.lead, *sides[0], *sides[1]]).shaped([*(lead if paired else []), *sides])
    arranged = data.arrange(layout.order(over))
    if layout.matrix_on_left:
        value = data.graph.op("MatMul", factor, arranged.shaped([*lead, over, layout.free]))
    else:
        value = data.graph.op("MatMul", arranged.shaped([*lead, layout.free, over]), factor)
    data.note_use(value, matrix)
    sizes = {label: (matrix if label in into else data).sizes.get(label, 1) for label in layout.order(into)}
    return data.made(value, sizes, cost_of_product(layout))


def _layout(order: list[Label], over: list[Label], paired: list[Label]) -> _Layout | None:
    start = order.index(over[0]) if over else len(order)
    lead, after = order[:start], order[start + len(over) :]
    if order[start : start + len(over)] != over or any(label in paired for label in after):
        return None
    if after:
        return _Layout(lead, over, after, matrix_on_left=True)
    rows = max((index + 1 for index, label in enumerate(lead) if label in paired), default=0)
    return _Layout(lead[:rows], over, lead[rows:], matrix_on_left=False)
