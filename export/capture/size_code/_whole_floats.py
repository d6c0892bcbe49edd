"""Rounding a size times a whole float, as in `round(1.0 * n)`, gives that multiple of the size.

PyTorch would keep the rounding in the formula, and so not see that two such sizes are one.
"""

from collections.abc import Callable
from typing import Any

import torch

# An attribute of such a product. It holds the size, and the factor as an integer.
_FACTORS = "blockwave_factors"
# With a larger factor, the product in float64 might not be exact.
_LARGEST_FACTOR = 2**16


def noting_whole_factor(multiply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def product(size: Any, factor: Any) -> Any:
        result = multiply(size, factor)
        is_whole = type(factor) is float and factor.is_integer() and 1 <= factor <= _LARGEST_FACTOR
        if is_whole and isinstance(result, torch.SymFloat):
            setattr(result, _FACTORS, (size, int(factor)))
        return result

    return product


def _exact_if_whole(rounding: Callable[..., Any]) -> Callable[..., Any]:
    def rounded(number: Any, *digits: Any, **options: Any) -> Any:
        if digits or options or not hasattr(number, _FACTORS):
            return rounding(number, *digits, **options)
        size, factor = getattr(number, _FACTORS)
        return size * factor

    return rounded


ROUNDINGS = {
    name: _exact_if_whole(getattr(torch.SymFloat, name)) for name in ("__round__", "__trunc__", "__floor__", "__ceil__")
}
