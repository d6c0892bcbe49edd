"""Proves, from the bytecode, that a value which the model reads can do no more than raise, warn or log.

It follows the value along every path: through operands and variables, through the code that a branch on it chooses,
into the functions that it is given to, and out to the callers. Whatever it does not understand counts as a use.
"""

import dis
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import CodeType, FrameType
from typing import Any

from blockwave.export.capture.size_code import size_aware
from blockwave.export.capture.values._bytecode import EXIT, Flow, flow_of
from blockwave.export.capture.values._operands import FILLER, UNKNOWN, Operand

_MOST_STATES = 20_000
_MOST_NESTED_CALLS = 4
# The starts of instructions' names, in Python 3.11 to 3.14.
_DO_NOTHING = (
    "COPY_FREE_VARS", "EXTENDED_ARG", "JUMP_BACKWARD", "JUMP_FORWARD", "KW_NAMES", "MAKE_CELL", "NOP", "NOT_TAKEN",
    "PRECALL", "RESUME",
)  # fmt: skip
_ONLY_COMPUTE = (
    "BINARY_", "BUILD_", "CALL_INTRINSIC_1", "COMPARE_OP", "CONTAINS_OP", "CONVERT_VALUE", "FOR_ITER", "FORMAT_",
    "GET_ITER", "IS_OP", "LIST_TO_TUPLE", "LOAD_", "MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE", "UNARY_", "UNPACK_",
)  # fmt: skip
_ADD_TO_LITERAL = ("DICT_MERGE", "DICT_UPDATE", "LIST_APPEND", "LIST_EXTEND", "MAP_ADD", "SET_ADD", "SET_UPDATE")
_DISCARD = ("END_FOR", "POP_ITER", "POP_TOP")
# These keep what a function or a generator gives them, and return nothing.
_COLLECTORS = ("extend", "sort", "update")


class _UsedError(Exception):
    """The value may change what the model computes."""


@dataclass(frozen=True)
class _State:
    """Until the path comes to `chosen_until`, it runs only because of the value.

    `variables` has those that the value affects, and those of which something is known.
    """

    place: int
    stack: tuple[Operand, ...] = ()
    variables: frozenset[tuple[str, Operand]] = frozenset()
    chosen_until: int | None = None

    @property
    def is_chosen(self) -> bool:
        return self.chosen_until is not None

    @property
    def is_affected(self) -> bool:
        return self.is_chosen or any(operand.affected for operand in (*self.stack, *dict(self.variables).values()))

    def top(self, count: int) -> tuple[Operand, ...]:
        return self.stack[max(len(self.stack) - count, 0) :]

    def replacing(self, count: int, *results: Operand) -> "_State":
        pushed = [replace(result, affected=True) if self.is_chosen else result for result in results]
        return replace(self, stack=(*self.stack[: max(len(self.stack) - count, 0)], *pushed))


def only_checks(frames: Sequence[FrameType]) -> bool:
    """The first frame is reading the value. The others are its callers, as far as the model's `forward`."""
    if any(flow_of(frame.f_code).catches(flow_of(frame.f_code).place_of(frame)) for frame in frames):
        return False
    if any(frame.f_code.co_name == "__next__" for frame in frames):  # there, raising ends a loop
        return False
    try:
        for frame in frames:
            flow = flow_of(frame.f_code)
            place = flow.place_of(frame)
            walk = _Walk(flow, place, frame.f_locals, frame.f_globals)
            result = walk.result(walk.after_reading(place, is_caller=frame is not frames[0]))
            if result is None or not result.affected:
                return True
    except _UsedError:
        pass
    return False


class _Walk:
    """The paths through one call of a function."""

    def __init__(
        self, flow: Flow, start: int, variables: Mapping[str, Any], globals_: Mapping[str, Any], depth: int = 0
    ) -> None:
        self._flow, self._globals, self._depth = flow, globals_, depth
        assigned = flow.assigned_from(start)
        self._variables = {name: value for name, value in variables.items() if name not in assigned}
        self._functions = frozenset(
            (name, held) for name, value in variables.items() if (held := Operand.of(value)).name
        )
        self._results: set[Operand] = set()

    def after_reading(self, place: int, is_caller: bool) -> list[_State]:
        """The states after the instruction that reads the value, or that called the function which returns it."""
        state, instruction = self._state_at(place), self._flow.instructions[place]
        if instruction.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            count, function, _, _ = self._call_at(state)
            is_plain = function.name not in _COLLECTORS if is_caller else function.is_harmless_function()
            if not (is_plain or function.name in ("is_nonzero", "_is_all_true", "_is_any_true")):
                raise _UsedError
            return [replace(state.replacing(count, Operand(affected=True)), place=place + 1)]
        return list(self._after(state.replacing(1, Operand(affected=True))))

    def result(self, states: Sequence[_State]) -> Operand | None:
        """What the function returns. None if it always raises."""
        seen, waiting = set(states), list(states)
        while waiting:
            state = waiting.pop()
            if self._flow.catches(state.place) or len(seen) > _MOST_STATES:
                raise _UsedError
            if self._flow.only_raises(state.place):
                continue
            if state.place == state.chosen_until:
                state = replace(state, chosen_until=None)
            if not state.is_affected:
                self._results.add(Operand())
                continue
            following = set(self._after(state)) - seen
            seen |= following
            waiting += following
        if len({result.identity for result in self._results}) == 1 and next(iter(self._results)).truth() is not None:
            return Operand(next(iter(self._results)).value)
        return Operand(affected=any(result.affected for result in self._results)) if self._results else None

    def _state_at(self, place: int) -> _State:
        """Finds what is on the stack, by any one way from the function's start."""
        states = {0: _State(0, (), self._functions)}
        waiting = [0]
        for current in waiting:
            if current == place:
                self._results.clear()
                return states[place]
            for state in self._after(states[current]):
                if state.place not in states:
                    # Ways meet here, and each may bring another operand.
                    is_open = state.stack and len(self._flow.predecessors[state.place]) > 1
                    known = replace(state, variables=self._functions)
                    states[state.place] = known.replacing(1, Operand()) if is_open else known
                    waiting.append(state.place)
        raise _UsedError

    def _after(self, state: _State) -> Iterator[_State]:
        instruction, successors = self._flow.instructions[state.place], self._flow.successors[state.place]
        name = instruction.opname
        if name in ("RETURN_VALUE", "RETURN_CONST", "YIELD_VALUE"):
            result = Operand(instruction.argval) if name == "RETURN_CONST" else state.stack[-1]
            self._results.add(state.replacing(0, result).stack[-1])
            if name == "YIELD_VALUE":
                self._results.add(Operand())  # a generator that yields None is not one that returns it
                yield replace(state.replacing(1, Operand()), place=state.place + 1)
        elif len(successors) == 2:
            yield from self._after_branch(state, instruction, successors)
        elif successors and (changed := self._changed(state, instruction)):
            yield replace(changed, place=successors[0])

    def _after_branch(self, state: _State, instruction: dis.Instruction, successors: list[int]) -> Iterator[_State]:
        condition, name = state.stack[-1], instruction.opname
        truth = condition.truth() if state.is_chosen and ("TRUE" in name or "FALSE" in name) else None
        if condition.affected and not state.is_chosen:
            state = replace(state, chosen_until=self._flow.meeting_place(state.place))
            state = state.replacing(1, Operand())
        for jumps, successor in enumerate(successors):
            if truth is None or bool(jumps) == (truth == ("TRUE" in name)):
                growth = dis.stack_effect(instruction.opcode, instruction.arg, jump=bool(jumps))
                items = [Operand(affected=condition.affected)] * max(growth, 0)
                yield replace(state.replacing(max(-growth, 0), *items), place=successor)

    def _changed(self, state: _State, instruction: dis.Instruction) -> _State | None:
        """The state after an instruction that has one way out. None if it raises."""
        name, argument = instruction.opname, instruction.argval
        growth = dis.stack_effect(instruction.opcode, instruction.arg)
        if name.startswith(_DO_NOTHING):
            return state
        if name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            count, function, arguments, keywords = self._call_at(state)
            if function.value is size_aware and arguments:  # recompiled code calls `size_aware(int)(...)`
                return state.replacing(count, arguments[0])
            is_affected = state.is_chosen or any(operand.affected for operand in state.top(count))
            result = self._called(state, function, arguments, keywords) if is_affected else Operand()
            return None if result is None else state.replacing(count, result)
        if name.startswith(("LOAD_FAST", "STORE_FAST", "LOAD_DEREF", "DELETE_FAST")):
            return self._with_variables(state, name, argument if isinstance(argument, tuple) else (argument,))
        if name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            return state.replacing(0, Operand(argument))
        if name == "LOAD_GLOBAL":
            return state.replacing(0, *[FILLER] * (growth - 1), Operand(self._globals.get(argument, UNKNOWN), argument))
        if name in ("LOAD_ATTR", "LOAD_METHOD"):
            return state.replacing(1, state.stack[-1].attribute(argument), *[FILLER] * growth)
        if name == "PUSH_NULL":
            return state.replacing(0, FILLER)
        if name == "COPY":
            return state.replacing(0, state.stack[-argument])
        if name == "SWAP":
            first, *between, last = state.top(argument)
            return state.replacing(argument, last, *between, first)
        if name in _DISCARD:
            return state.replacing(-growth)
        if name == "TO_BOOL" or (name == "MAKE_FUNCTION" and growth == 0):
            return state
        if name in _ADD_TO_LITERAL:
            stack = list(state.replacing(-growth).stack)
            stack[-argument] = Operand(
                affected=state.is_chosen or any(o.affected for o in state.top(argument - growth))
            )
            return replace(state, stack=tuple(stack))

        takes_none = growth > 0 and name.startswith(("BUILD_", "LOAD_")) and name != "LOAD_SPECIAL"
        count = 0 if takes_none else -growth if name.startswith(("STORE_", "DELETE_")) else max(1 - growth, 1)
        is_affected = state.is_chosen or any(operand.affected for operand in state.top(count))
        is_in_place = name == "BINARY_OP" and instruction.argrepr.endswith("=")
        if is_affected and (is_in_place or not name.startswith(_ONLY_COMPUTE)):
            raise _UsedError
        return state.replacing(count, *[Operand(affected=is_affected)] * (count + growth))

    def _with_variables(self, state: _State, instruction: str, names: Sequence[str]) -> _State:
        """One instruction may do two things, as STORE_FAST_LOAD_FAST does."""
        actions = [word for word in instruction.split("_") if word in ("LOAD", "STORE", "DELETE")]
        for action, name in zip(actions, names, strict=True):
            variables = dict(state.variables)
            if action == "LOAD":
                state = state.replacing(0, variables.get(name) or Operand.of(self._variables.get(name, UNKNOWN)))
            elif action == "STORE":
                variables[name] = state.replacing(1, state.stack[-1]).stack[-1]
                kept = frozenset(item for item in variables.items() if item[1] != Operand())
                state = replace(state.replacing(1), variables=kept)
        return state

    def _call_at(self, state: _State) -> tuple[int, Operand, list[Operand] | None, dict[str, Operand]]:
        """How many operands it takes, the function, and its arguments unless they are starred."""
        instruction = self._flow.instructions[state.place]
        if instruction.opname == "CALL_FUNCTION_EX":
            count = 1 - dis.stack_effect(instruction.opcode, instruction.arg)
        else:
            count = instruction.argval + 2 + (instruction.opname == "CALL_KW")
        function, *arguments = [operand for operand in state.top(count) if operand.name != FILLER.name]
        if instruction.opname == "CALL_FUNCTION_EX":
            return count, function, None, {}
        names = arguments.pop().value if instruction.opname == "CALL_KW" else ()
        for earlier in self._flow.instructions[max(state.place - 2, 0) : state.place]:
            names = self._flow.code.co_consts[earlier.arg or 0] if earlier.opname == "KW_NAMES" else names
            names = () if earlier.opname == "CALL" else names
        by_position = len(arguments) - len(names)
        return count, function, arguments[:by_position], dict(zip(names, arguments[by_position:], strict=True))

    def _called(
        self, state: _State, function: Operand, arguments: list[Operand] | None, keywords: dict[str, Operand]
    ) -> Operand | None:
        """The result of a call that the value affects. None if it raises."""
        if arguments is None or "out" in keywords or self._depth == _MOST_NESTED_CALLS:
            raise _UsedError
        if function.affected and not state.is_chosen and function.value is not UNKNOWN:
            raise _UsedError
        if isinstance(function.value, CodeType):  # a comprehension
            if not all(Operand(name=name).is_harmless_function() for name in function.value.co_names):
                raise _UsedError
            return Operand(affected=True)
        if (callee := function.users_function()) is None:
            if not (function.is_harmless_function() or function.is_exit()):
                raise _UsedError
            return None if function.is_exit() else Operand(affected=True)

        owner = [Operand(function.value.__self__)] if function.is_method else []
        try:
            bound = inspect.signature(callee, follow_wrapped=False).bind(*owner, *arguments, **keywords)
        except TypeError:
            raise _UsedError from None
        given = {name: _as_one(value) for name, value in bound.arguments.items()}
        if not state.is_chosen:  # on another path, the same call may get other values
            given = {name: Operand(affected=True) if one.affected else one for name, one in given.items()}
        if not state.is_chosen and any(given[name].affected for name in given.keys() & callee.__code__.co_cellvars):
            raise _UsedError
        bound.apply_defaults()
        defaults = {name: value for name, value in bound.arguments.items() if name not in given}
        walk = _Walk(flow_of(callee.__code__), 0, defaults, callee.__globals__, self._depth + 1)
        return walk.result([_State(0, (), frozenset(given.items()), EXIT if state.is_chosen else None)])


def _as_one(argument: Any) -> Operand:
    """Starred parameters hold several."""
    if isinstance(argument, Operand):
        return argument
    parts = argument.values() if isinstance(argument, dict) else argument
    return Operand(affected=any(part.affected for part in parts))
