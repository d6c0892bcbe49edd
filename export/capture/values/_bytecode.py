"""Where a function's instructions lead. This needs no source, so it also works in a notebook."""

import bisect
import dis
import functools
from collections.abc import Callable, Iterable
from types import CodeType, FrameType

# The place after a function's last instruction. Every other place is the index of an instruction.
EXIT = -1
_RAISES = ("RAISE_VARARGS", "RERAISE")
_RETURNS = ("RETURN_VALUE", "RETURN_CONST")
_ALWAYS_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


class Flow:
    """The control-flow graph of one code object."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self.code, self.instructions = code, list(bytecode)
        self._offsets = [instruction.offset for instruction in self.instructions]
        self._handlers = bytecode.exception_entries  # type: ignore[attr-defined]
        self.successors = {place: self._successors(place) for place in range(len(self.instructions))}
        self.successors[EXIT] = []
        self.predecessors: dict[int, list[int]] = {place: [] for place in self.successors}
        for place, successors in self.successors.items():
            for successor in successors:
                self.predecessors[successor].append(place)
        self._returning = _reached([EXIT], self.predecessors.__getitem__)

    def place_of(self, frame: FrameType) -> int:
        """The instruction that the frame is running. Python 3.11 makes some calls in the PRECALL before them."""
        place = self._place_at(frame.f_lasti)
        return place + (self.instructions[place].opname == "PRECALL")

    def only_raises(self, place: int) -> bool:
        return place not in self._returning

    def catches(self, place: int) -> bool:
        """Whether an exception there may end in this function. `finally`, and most of `with`, pass it on."""
        offset = self._offsets[place]
        handlers = [self._place_at(entry.target) for entry in self._handlers if entry.start <= offset < entry.end]
        return EXIT in _reached(handlers, self._while_handling)

    def meeting_place(self, branch: int) -> int:
        """The first place that all ways out of a branch go through, unless they raise."""
        for candidate in _reached(self.successors[branch], self.successors.__getitem__):
            if candidate != branch and not self.only_raises(candidate) and not self._avoids(branch, candidate):
                return candidate
        return EXIT

    def assigned_from(self, start: int) -> set[str]:
        """The variables that may get another value."""
        later = [self.instructions[place] for place in _reached([start], self.successors.__getitem__) if place != EXIT]
        return {
            name for instruction in later if instruction.opname.startswith("STORE_") for name in _names(instruction)
        }

    def may_load(self, name: str, start: int) -> bool:
        """Whether the variable's present value may be read again."""

        def does(action: str, place: int) -> bool:
            instruction = self.instructions[place]
            return place != EXIT and f"{action}_FAST" in instruction.opname and name in _names(instruction)

        later = _reached([start], lambda place: [] if does("STORE", place) else self.successors[place])
        return any(does("LOAD", place) for place in later)

    def _avoids(self, branch: int, obstacle: int) -> bool:
        reached = _reached([branch], lambda place: [after for after in self.successors[place] if after != obstacle])
        return EXIT in reached

    def _place_at(self, offset: int) -> int:
        return bisect.bisect_right(self._offsets, offset) - 1

    def _successors(self, place: int) -> list[int]:
        """For a conditional jump, the next instruction and then the target."""
        instruction = self.instructions[place]
        if instruction.opname in _RAISES + _RETURNS:
            return [EXIT] if instruction.opname in _RETURNS else []
        target = [self._place_at(instruction.argval)] if instruction.opcode in dis.hasjrel else []
        return target if instruction.opname in _ALWAYS_JUMPS else [place + 1, *target]

    def _while_handling(self, place: int) -> list[int]:
        if place == EXIT:
            return []
        before = [instruction.opname for instruction in self.instructions[max(place - 2, 0) : place]]
        if "WITH_EXCEPT_START" in before and "suppress" not in self.code.co_names:
            return self.successors[place][:1]
        offset = self._offsets[place]
        outer = [self._place_at(entry.target) for entry in self._handlers if entry.start <= offset < entry.end]
        return outer if self.instructions[place].opname in _RAISES else self.successors[place]


flow_of = functools.lru_cache(maxsize=256)(Flow)


def _names(instruction: dis.Instruction) -> tuple[str, ...]:
    return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)


def _reached(starts: Iterable[int], neighbours: Callable[[int], Iterable[int]]) -> dict[int, None]:
    """The nearest come first."""
    found = dict.fromkeys(starts)
    waiting = list(found)
    for place in waiting:
        for neighbour in neighbours(place):
            if neighbour not in found:
                found[neighbour] = None
                waiting.append(neighbour)
    return found
