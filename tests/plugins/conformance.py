"""What every implementation of FftConv must do. A test class inherits this and supplies `convolver`.

`convolver(x_shape, w, pads, group, dtype, constant)` gives a function of (x, w), on NumPy arrays.
A name in `x_shape` is an axis that changes between calls.

The GPU check runs this from a bare checkout, so importing it takes only NumPy, torch and pytest.
"""

import numpy as np
import pytest

from tests.reference import assert_close, direct_conv

TOLERANCES = {"float32": 2e-6, "float16": 6e-4, "bfloat16": 5e-3}


def normal(shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_is_conv(y, x, w, pads, group, tolerances=TOLERANCES):
    """The few sums of a tiny result can cancel by chance, so they get the norm that such sums usually have."""
    expected = direct_conv(x, w, pads, group)
    norm = np.linalg.norm(expected)
    usual = np.sqrt(direct_conv(np.float64(x) ** 2, np.float64(w) ** 2, pads, group).sum()) if y.size < 100 else 0
    assert_close(y, expected, tolerances[x.dtype.name] * max(1, usual / norm))


def draw_problem(between):
    """`between(least, most)` gives an integer."""
    rank = between(1, 3)
    longest, widest = [(700, 150), (70, 24), (20, 8)][rank - 1]
    sizes, taps, starts, ends = [], [], [], []
    for _ in range(rank):
        sizes.append(between(1, longest))
        starts.append(between(0, widest))
        ends.append(between(0, widest))
        taps.append(between(1, min(widest, sizes[-1] + starts[-1] + ends[-1])))
    group, inputs, outputs = (row[between(0, len(row) - 1)] for row in ([1, 2, 5], [1, 1, 2, 3], [1, 1, 2, 5]))
    x = (between(1, 3), group * inputs, *sizes)
    return x, (group * outputs, inputs, *taps), starts + ends, group


def problems():
    from hypothesis import strategies as st

    return st.composite(lambda draw: draw_problem(lambda least, most: draw(st.integers(least, most))))()


# x, w, pads, group: each is larger than one tile in some direction, or degenerate.
SHAPES = [
    ((1, 2, 20011), (2, 1, 257), [256, 0], 2),
    ((2, 3, 2048), (3, 1, 2048), [2047, 0], 3),
    ((1, 1, 50), (1, 1, 3000), [2999, 2999], 1),
    ((1, 2, 100), (2, 1, 1000), [999, 0], 2),
    ((1, 2, 211, 307), (2, 1, 15, 9), [7, 4, 7, 4], 2),
    ((2, 12, 33, 47), (10, 6, 9, 11), [4, 5, 4, 5], 2),
    ((1, 1, 40, 37, 45), (2, 1, 7, 5, 6), [3, 2, 2, 3, 2, 3], 1),
    ((3, 40, 7, 7), (40, 1, 13, 13), [6, 6, 6, 6], 40),
    ((5, 19, 60), (19, 1, 21), [10, 10], 19),
    ((1, 1, 1, 1), (1, 1, 1, 1), [0, 0, 0, 0], 1),
    ((1, 2, 90, 5), (2, 1, 31, 1), [15, 2, 15, 0], 2),
    ((1, 2, 70, 600), (4, 1, 3, 4), [1, 0, 5, 3], 2),
    ((1, 2, 9001), (2, 1, 7), [20, 0], 2),
    ((1, 1, 9, 9), (1, 1, 9, 9), [0, 0, 0, 0], 1),
]


class Conformance:
    dtypes = (np.float32, np.float16)
    examples = 60
    tolerances = TOLERANCES

    def check(self, convolver, x_shape, w_shape, pads, group, constant=True, dtype=np.float32):
        x, w = normal(x_shape, 1, dtype), normal(w_shape, 2, dtype)
        y = convolver(x_shape, w, pads, group, dtype, constant)(x, w)
        assert y.dtype == dtype
        assert_is_conv(y, x, w, pads, group, self.tolerances)

    def test_random_problems(self, convolver):
        from hypothesis import given, settings
        from hypothesis import strategies as st

        @settings(max_examples=self.examples)
        @given(problems(), st.booleans(), st.sampled_from([np.float32, *self.dtypes]))
        def run(problem, constant, dtype):
            self.check(convolver, *problem, constant, dtype)

        run()

    @pytest.mark.parametrize("problem", SHAPES, ids=lambda problem: f"{problem[0]}*{problem[1]}")
    def test_large_and_degenerate_shapes(self, convolver, problem):
        self.check(convolver, *problem)

    def test_sizes_change_between_runs(self, convolver):
        w, pads = normal((3, 1, 9, 12)), [4, 11, 4, 0]
        run = convolver(("n", 3, "h", "w"), w, pads, 3, np.float32, True)
        for shape in [(8, 3, 20, 31), (3, 3, 1, 1), (1, 3, 150, 67), (8, 3, 20, 31)]:
            x = normal(shape, shape[2])
            assert_close(run(x, w), direct_conv(x, w, pads, 3))

    def test_empty_batch(self, convolver):
        w = normal((2, 1, 40))
        run = convolver(("n", 2, 100), w, [0, 0], 2, np.float32, True)
        assert run(normal((0, 2, 100)), w).shape == (0, 2, 61)

    def test_kernel_changed_in_place(self, convolver):
        x, w = normal((1, 2, 300)), normal((2, 1, 65))
        run = convolver(x.shape, w, [64, 0], 2, np.float32, False)
        run(x, w)
        w[...] = normal(w.shape, 5)
        assert_close(run(x, w), direct_conv(x, w, [64, 0], 2))

    @pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30])
    @pytest.mark.parametrize(("shape", "kernel"), [((3, 1, 40), (1, 1, 9)), ((3, 2, 20, 20), (2, 2, 7, 7))])
    def test_batch_items_do_not_affect_each_other(self, convolver, shape, kernel, poison):
        x, w, pads = normal(shape), normal(kernel), [3] * (2 * len(shape) - 4)
        run = convolver(shape, w, pads, 1, np.float32, True)
        clean = run(x, w)
        x[1].flat[17] = poison
        poisoned = run(x, w)
        np.testing.assert_array_equal(poisoned[[0, 2]], clean[[0, 2]])
        assert not np.array_equal(poisoned[1], clean[1])

    def test_half_precision_sums_do_not_overflow(self, convolver):
        for dtype in self.dtypes[1:]:
            x = (normal((1, 1, 528, 422)) * 50 + 200).astype(dtype)
            w = np.full((1, 1, 5, 5), 1 / 25, dtype)
            y = convolver(x.shape, w, [2] * 4, 1, dtype, True)(x, w)
            assert y.dtype == dtype
            assert_close(y, direct_conv(x, w, [2] * 4, 1), self.tolerances[x.dtype.name])

    def test_error_stays_small_where_the_result_cancels(self, convolver):
        x = (100 + np.linspace(0, 1, 3000, dtype=np.float32)).reshape(1, 1, -1)
        w = normal((1, 1, 101))
        w -= w.mean()
        error = convolver(x.shape, w, [0, 0], 1, np.float32, True)(x, w) - direct_conv(x, w, [0, 0], 1)
        assert np.linalg.norm(error) < 2e-6 * np.linalg.norm(x) * np.abs(w).sum()
