"""Who asks a question about a size, and how it is answered."""

import itertools
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from enum import Enum
from types import FrameType
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import (
    ShapeEnv,
)


class Asker(Enum):
    """Whose code asked a question about a size."""

    LAYOUT_CODE = "PyTorch, to choose strides or the fastest of several equal ways"
    OVERLAP_CODE = "PyTorch, to see whether the elements that it writes to overlap in memory"
    SHAPE_CODE = "PyTorch, inside one operator"
    OTHER = "the model, a layer, a check that would raise, or a decomposition whose branches may differ"


# The files through which every question passes.
_QUESTION_FILES = re.compile(r"/torch/(__init__|fx/experimental/(symbolic_shapes|sym_node|recording))\.py$")
_LAYOUT_FILES = re.compile(r"/torch/(_prims_common|_prims|_refs|_decomp|_subclasses)/|/torch/_meta_registrations")
_LAYOUT_FUNCTIONS = {
    "_compute_stride",
    "_reshape_view_helper",
    "_reshape_view_helper_core_alg",
    "_scatter_meta_output",
    "are_strides_like_channels_last",
    "are_strides_like_channels_last_or_false",
    "check_contiguous_sizes_strides",
    "compute_elementwise_output_logical_to_physical_perm",
    "is_channels_last_contiguous_2d",
    "is_channels_last_contiguous_3d",
    "is_contiguous",
    "matmul",
    "meta_copy_",
    "should_fold",
    "should_swap",
}


def _is_our_wrapper(frame: FrameType) -> bool:
    return frame.f_globals.get("__package__") == __package__


def _passes_on_bool(frame: FrameType) -> bool:
    """A question about a scalar tensor of sizes comes through every mode."""
    return frame.f_code.co_name == "__torch_function__" and frame.f_locals.get("func") is torch.Tensor.__bool__


@contextmanager
def answering_questions(answer: Callable[[torch.SymBool, FrameType], bool | None]) -> Iterator[None]:
    """`answer` gets each question that Python asks about sizes, and who asks. None leaves it to the example."""
    from_example: Callable[[torch.SymBool], bool] = torch.SymBool.__bool__

    def as_bool(question: torch.SymBool) -> bool:
        frame: Any = sys._getframe(1)
        while _is_our_wrapper(frame) or _QUESTION_FILES.search(frame.f_code.co_filename) or _passes_on_bool(frame):
            frame = frame.f_back
        found = answer(question, frame)
        return from_example(question) if found is None else found

    with patch.multiple(torch.SymBool, __bool__=as_bool, __int__=lambda question: int(as_bool(question))):
        yield


def asker_of(frame: FrameType) -> Asker:
    """`frame` is the innermost one of a question about a size."""
    frames = [frame for frame, _ in traceback.walk_stack(frame) if not _is_our_wrapper(frame)]
    passing = list(itertools.takewhile(lambda frame: _QUESTION_FILES.search(frame.f_code.co_filename), frames))
    callers = [frame.f_code for frame in frames[len(passing) :]]
    if any(frame.f_code.co_name in ("expect_true", "_check_with") for frame in passing):
        return Asker.OTHER
    function = next(code for code in callers if code.co_name != "_special_op_to_decompose_cia")  # a mere wrapper
    if _LAYOUT_FILES.search(function.co_filename) and function.co_name in _LAYOUT_FUNCTIONS:
        return Asker.LAYOUT_CODE
    inside_torch = list(itertools.takewhile(lambda code: "/torch/" in code.co_filename, callers))
    # This runs `copy` and `slice_scatter`, whose C++ asks whether the target's elements overlap in memory.
    if any(code.co_name == "multi_device_op_default" for code in inside_torch):
        return Asker.OVERLAP_CODE
    # Python asks through SymBool, and ATen's C++ asks the node itself.
    if passing and passing[-1].f_code.co_filename.endswith("sym_node.py"):
        return Asker.SHAPE_CODE
    # A fake tensor's dispatch computes shapes and strides, and adds nothing to the graph.
    is_fake_dispatch = any(code.co_filename.endswith("_subclasses/fake_tensor.py") for code in inside_torch)
    return Asker.SHAPE_CODE if is_fake_dispatch else Asker.OTHER


@contextmanager
def watching_guards(
    is_needless: Callable[[Any, FrameType], bool], on_guard: Callable[[Any, FrameType], None]
) -> Iterator[None]:
    """Calls `on_guard` with each guard that a trace records, and the frame that caused it.

    Before that, `is_needless` may have a condition answered from the example with no guard. The trace then does not
    learn it either, so a later question that depends on it gets its own guard.
    """
    evaluate = ShapeEnv.evaluate_expr

    def watched(environment: ShapeEnv, question: Any, hint: Any = None, *args: Any, **kwargs: Any) -> Any:
        frame, count = sys._getframe(1), len(environment.guards)
        needless = isinstance(hint, bool) and is_needless(question if hint else sympy.Not(question), frame)
        with environment.suppress_guards() if needless else nullcontext():
            answer = evaluate(environment, question, hint, *args, **kwargs)
        for guard in environment.guards[count:]:
            on_guard(guard.expr, frame)
        return answer

    with patch.object(ShapeEnv, "evaluate_expr", watched):
        yield
