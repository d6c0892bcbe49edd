"""State that a model keeps between calls is refused by name. Attributes that are no state do not stop an export."""

import collections
import copy
import functools
import types

import pytest
import torch
from torch import nn

from blockwave import InputError
from blockwave.export import export
from blockwave.runtime import load
from tests.reference import assert_close


class Keeps(nn.Module):
    def __init__(self, step, kept):
        super().__init__()
        self.step, self.kept = step, kept

    def forward(self, x):
        return self.step(self, x)


def tail(self, x):
    result, self.kept = x + self.kept, x
    return result


def starts_empty(self, x):
    self.kept = x if self.kept is None else self.kept + x
    return self.kept


def delay_line(self, x):
    self.kept.append(x)
    return x + self.kept.popleft()


def in_an_object(self, x):
    result, self.kept.last = x - self.kept.last, x
    return result


def phase(self, x):
    self.kept += 1
    return x * self.kept


def in_place(self, x):
    return x + self.kept.add_(x)


@pytest.mark.parametrize(
    ("step", "kept"),
    [
        (tail, torch.zeros(3)),
        (starts_empty, None),
        (delay_line, collections.deque([torch.zeros(3) for _ in range(4)])),
        (in_an_object, types.SimpleNamespace(last=torch.zeros(3))),
        (phase, 0),
        (in_place, torch.zeros(3)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_state_is_refused_and_left_as_it_was(onnx_path, step, kept):
    model, before = nn.Sequential(Keeps(step, kept)), repr(kept)
    with pytest.raises(InputError, match=r"changes its own '0\.kept'|0\.kept is mutated"):
        export(model, (torch.ones(3),), onnx_path)
    assert repr(model[0].kept) == before


def cached_table(self, x):
    if self.kept is None:
        self.kept = torch.arange(3.0).sin() * torch.tensor([1.0, 2.0, 3.0])
    return x * self.kept + torch.tensor([4.0, 5.0, 6.0])


def kept_to_look_at(self, x):
    self.kept = self.also_kept = x.softmax(0)
    return self.kept * 2


def cast_on_every_call(self, x):
    self.kept = (torch.arange(3) if self.kept is None else self.kept).type_as(x).type_as(x)
    return x - self.kept


@pytest.mark.parametrize("step", [cached_table, kept_to_look_at, cast_on_every_call])
def test_what_is_no_state_exports(onnx_path, step):
    model, x = Keeps(step, None), torch.randn(3)
    export(model, (x,), onnx_path)
    assert (model.kept, hasattr(model, "also_kept")) == (None, False)
    assert_close(load(onnx_path).run(x)[0], model(x))


def test_count_that_does_not_matter_yet_is_warned_of(onnx_path):
    def warms_up(self, x):
        self.kept += 1
        return x if self.kept < 100 else -x

    with pytest.warns(UserWarning, match="changes 'kept' on every call"):
        export(Keeps(warms_up, 0), (torch.ones(3),), onnx_path)


def table(n):
    return torch.arange(n) * 2.0


BY_LENGTH, LENGTHS, LONGEST, LONGEST_LENGTH, PREVIOUS = {"cpu": {}}, set(), None, 0, 0
noise = functools.lru_cache(3)(torch.randn)


@functools.lru_cache
def by_decorator(n):
    return table(n)


def in_a_dict(n):
    if n not in LENGTHS:
        LENGTHS.add(n)
        BY_LENGTH["cpu"][n] = nn.ParameterList([nn.Parameter(table(n))])
    return BY_LENGTH["cpu"][n][0]


def beside_its_length(n):
    global LONGEST, LONGEST_LENGTH
    if n > LONGEST_LENGTH:
        LONGEST, LONGEST_LENGTH = table(n), n
    return LONGEST[:n]


def in_a_default(n, kept=[]):  # noqa: B006
    kept += [] if kept else [table(n)]
    return kept[0]


def copied(function):
    cached = functools.cache(function)
    return lambda n: copy.deepcopy(cached(n))


class Tables:
    shared = None

    def __init__(self):
        self.own = {}

    def in_the_class(self, n):
        if self.shared is None:
            Tables.shared = table(n)
        return self.shared

    def in_the_object(self, n):
        return self.own.setdefault(n, table(n))


TABLES, copy_from_a_cache = Tables(), copied(table)


def with_caches(self, x):
    found = [by_decorator(3), in_a_dict(3), beside_its_length(3), in_a_default(3), copy_from_a_cache(3)]
    return x * sum([*found, TABLES.in_the_class(3), TABLES.in_the_object(3)])


def test_global_caches_still_work_after_an_export(onnx_path):
    model, x = Keeps(with_caches, None), torch.ones(2, 3)
    export(model, (x,), onnx_path, ({0: "batch"},))
    assert load(onnx_path).run(x)[0].tolist() == model(x).tolist() == [[0, 14, 28]] * 2


def test_older_entries_of_an_lru_cache_stay(onnx_path):
    drawn = noise(3)
    export(Keeps(lambda self, x: x * noise(3) + 0 * noise(1), None), (torch.ones(3),), onnx_path)
    assert noise(3) is drawn
    assert_close(load(onnx_path).run(torch.ones(3))[0], drawn)
    assert [len(noise(n).tolist()) for n in (1, 2, 4, 5, 1, 3)] == [1, 2, 4, 5, 1, 3]


def test_state_in_a_global_is_refused_and_left_as_it_was(onnx_path):
    def echo(self, x):
        global PREVIOUS
        result, PREVIOUS = x + PREVIOUS, x
        return result

    with pytest.raises(InputError, match="changes its own 'PREVIOUS'"):
        export(Keeps(echo, None), (torch.ones(3),), onnx_path)
    assert PREVIOUS == 0


def test_a_frozen_config_and_a_layer_that_is_moved_in_forward(onnx_path):
    class Frozen(dict):
        def update(self, *_):
            raise TypeError("frozen")

    model = Keeps(lambda self, x: self.layer.to(x.device).float()(x) * self.kept["gain"], Frozen(gain=2))
    model.layer, x = nn.Linear(3, 2), torch.randn(3)
    export(model, (x,), onnx_path)
    assert_close(load(onnx_path).run(x)[0], model(x))


def test_hooks_that_the_first_call_adds_are_not_added_twice(onnx_path):
    def adds_a_hook(self, x):
        if not self.kept:
            self.kept = self.layer.register_forward_hook(lambda module, inputs, y: y * 2) is not None
        return self.layer(x)

    model, x = Keeps(adds_a_hook, False), torch.ones(3)
    model.layer = nn.ReLU()
    export(model, (x,), onnx_path)
    assert load(onnx_path).run(x)[0].tolist() == model(x).tolist() == [2, 2, 2]
