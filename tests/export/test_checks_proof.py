"""The proof, from bytecode, that a value can only raise or warn. `Value` asks for it as a traced tensor would."""

import contextlib
import itertools
import logging
import math
import sys
import traceback
import warnings

import pytest

from blockwave.export.capture.values._influence import only_checks

log = logging.getLogger(__name__)
HELPERS = """
def check(condition, message="", raises=True):
    if not condition:
        if raises:
            raise ValueError(message)
        return False
    return True

def is_large(v):
    return float(v) > 5

def same(flag):
    return flag

def fail(message):
    raise ValueError(message)

def steps(v):
    if not v:
        return
    yield

class Until:
    def __init__(self, v):
        self.v = v

    def __next__(self):
        if not self.v:
            raise StopIteration

class Owner:
    strict, lenient = True, False

    def complain(self, message):
        if self.strict:
            raise ValueError(message)
        self.kept = message

    def remember(self, message):
        self.kept = message
"""
CHECKS = [
    "assert v",
    "assert v, f'{x} is bad'",
    "assert v or v",
    "assert x and v",
    "if not v: raise ValueError",
    "if not v or not v: raise ValueError",
    "if not v and not v: raise ValueError",
    "if not v:\n kept.append(x)\n raise ValueError",
    "if v: x = x + [1]\nelse: raise ValueError",
    "assert 0 <= float(v) <= 1",
    "assert abs(float(v) - 1) < 0.1 and not math.isnan(v)",
    "peak = float(v)\nkept.append(x)\nassert peak < 2",
    "assert not is_large(v)",
    "assert all(one for one in [v, v])",
    "assert all(float(one) > 0 for one in [v, v])",
    "for one in [v, v]:\n if not one: raise ValueError",
    "check(v, 'bad')",
    "check(bool(v), message='bad')",
    "check(v and float(v) < 2)",
    "if not v: fail('bad')",
    "if not v: owner.complain('bad')",
    "if not v: sys.exit(1)",
    "if not v: warnings.warn(f'{len(x)} are bad', stacklevel=2)",
    "if not v: log.warning('bad')\nelse: log.debug('good')\nkept.append(x)",
    "test = math.isnan\nanswer = test(v)\ntest = None\nassert not answer",
    "log.debug('%s', float(v))",
    "try: assert v\nfinally: kept.append(x)",
    "try: assert v\nexcept AssertionError as error: raise ValueError from error",
    "with contextlib.nullcontext(): assert v",
]
USES = [
    "if v: x = []",
    "if v: return []",
    "if v: x += [1]",
    "if v: kept.append(x)",
    "if v: owner.kept = x",
    "if v: owner.remember(x)",
    "if v: x[:] = []",
    "if not v:\n if owner.lenient: raise ValueError\n x = []",
    "x = x if v else []",
    "x = v and x",
    "x = [float(v)]",
    "x = [float(one) for one in [v]]",
    "x = x * is_large(v)",
    "x = x * check(v, raises=False)",
    "x = x * check(bool(v), raises=False)",
    "peak = float(v)\nassert peak < 2\nx = [peak]",
    "peak = float(v)\nx = (lambda: peak)()",
    "kept.append(float(v))",
    "kept.extend(float(one) for one in [v])",
    "owner.remember(float(v))",
    "owner.remember(*[float(v)])",
    "call = abs\nif x: call = kept.append\ncall(float(v))",
    "peak = float(v)\ncall = abs\nif x: call = kept.append\ncall(peak)",
    "flag = False\nif v: flag = True\nif flag: x = []",
    "x = x * same(True if v else False)",
    "(kept.append if x else print)(float(v))",
    "(abs if v else kept.append)(1)",
    "for one in [1, 2]:\n if v: break\n kept.append(one)",
    "for one in [1, 2]:\n if v: continue\n kept.append(one)",
    "for one in range(int(float(v))): kept.append(one)",
    "for one in steps(v): kept.append(1)",
    "x = [next(Until(v), x)]",
    "try: assert v\nexcept AssertionError: x = []",
    "try: check(v)\nexcept ValueError: x = []",
    "try:\n with contextlib.nullcontext(): assert v\nexcept Exception: x = []",
    "with contextlib.suppress(AssertionError):\n assert v\n x = []",
]


def verdicts(body):
    """One for each read. There is no source, as in a notebook."""
    found, caller = [], sys._getframe()

    def read(result):
        stack = (frame for frame, _ in traceback.walk_stack(sys._getframe(2)))
        found.append(only_checks(list(itertools.takewhile(lambda frame: frame is not caller, stack))))
        return result

    value = type("Value", (), {"__bool__": lambda _: read(True), "__float__": lambda _: read(1.0)})()
    namespace = {"contextlib": contextlib, "log": log, "math": math, "sys": sys, "warnings": warnings}
    indented = "".join(f"    {line}\n" for line in body.splitlines())
    exec(f"{HELPERS}\ndef forward(v, x, kept, owner):\n{indented}    return x", namespace)
    namespace["forward"](value, [0], [], namespace["Owner"]())
    return found


@pytest.mark.parametrize("body", CHECKS)
def test_check(body):
    assert set(verdicts(body)) == {True}


@pytest.mark.parametrize("body", USES)
def test_use(body):
    assert verdicts(body)[0] is False
