"""Adjustments to Triton's interpreter."""

import dataclasses

import numpy as np
from triton.runtime import interpreter


def speed_up():
    """Most of its time goes on overflow checks that it ignores, and on patching Triton again at each inner call."""
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    patch_and_call = interpreter.InterpretedFunction.__call__

    def call(function, *arguments, **options):
        if function.fn.__module__.startswith("blockwave."):
            return function.rewrite()(*arguments, **options)
        return patch_and_call(function, *arguments, **options)

    interpreter.InterpretedFunction.__call__ = call


def add_as_tensor_cores(monkeypatch, terms=8, bits=25):
    """A model: each step cuts `terms` products and the running sum to `bits` bits of the largest, then the result."""

    def create_dot(builder, a, b, total, *options):
        left, right, result = (operand.data.astype(np.float64) for operand in (a, b, total))
        for start in range(0, len(right), terms):
            products = left.T[start : start + terms, :, None] * right[start : start + terms, None, :]
            addends = np.concatenate([products, result[None]])
            result = _truncated(addends, np.abs(addends).max(0), bits).sum(0)
            result = _truncated(result, result, 24)
        return interpreter.TensorHandle(result.astype(np.float32), total.dtype.scalar)

    monkeypatch.setattr(interpreter.InterpreterBuilder, "create_dot", create_dot)


def _truncated(values, largest, bits):
    unit = np.ldexp(1.0, np.frexp(largest)[1] - bits)
    return np.trunc(values / unit) * unit


def run_last_program_only(monkeypatch):
    """So that a tensor of gigabytes can lie in pages that are never touched."""
    builder, launch = interpreter.interpreter_builder, interpreter.InterpretedFunction.run
    set_index = type(builder).set_grid_idx

    def run(kernel, *arguments, grid, **options):
        def set_last(builder, *_):
            builder.set_grid_dim(*grid, 1, 1)
            set_index(builder, grid[0] - 1, 0, 0)

        monkeypatch.setattr(type(builder), "set_grid_idx", set_last)
        return launch(kernel, *arguments, grid=(1,), **options)

    monkeypatch.setattr(interpreter.InterpretedFunction, "run", run)
