"""Reads the text of `--arg NAME=VALUE` as the value that the factory's parameter takes."""

import ast
import inspect
import logging
import math
import re
from typing import Any

from blockwave.errors import InputError

_LOG = logging.getLogger("blockwave.export")
# In any case, and at any depth of a list or a dict.
_WORDS = {
    "true": True,
    "false": False,
    "none": None,
    "null": None,
    "inf": math.inf,
    "infinity": math.inf,
    "nan": math.nan,
}
# These could as well be text, so they count only for a parameter that takes a bool.
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}

# Words of an annotation. It is read as text, because it may name types that were never imported.
_FILLERS = {"typing", "collections", "abc", "pathlib", "os", "Optional", "Union", "None", "NoneType"}
_TEXT_TYPES = {"str", "Path", "PathLike"}
_OTHER_TYPES = {"bool", "int", "float", "complex", "list", "List", "tuple", "Tuple", "Sequence"}


def parse_argument(name: str, text: str, parameter: inspect.Parameter | None) -> Any:
    """`parameter` is None if the factory takes the argument through `**kwargs`. Text in quotes is always text."""
    default = parameter.default if parameter else inspect.Parameter.empty
    is_annotated = parameter is not None and parameter.annotation is not parameter.empty
    annotation = inspect.formatannotation(parameter.annotation) if parameter and is_annotated else ""
    if parameter and isinstance(parameter.annotation, str):
        annotation = parameter.annotation
    types = set(re.findall(r"\w+", annotation)) - _FILLERS
    takes_bool = "bool" in types or isinstance(default, bool)

    value = _literal(text, _WORDS | _SWITCHES if takes_bool else _WORDS)
    if isinstance(value, str) and value != text:
        return value
    if repr(text) in annotation.replace('"', "'"):  # one of the choices of a Literal
        return text
    if types and types <= _TEXT_TYPES:
        takes_none = default is None or "None" in annotation or "Optional" in annotation
        return None if value is None and takes_none else text
    if not types and isinstance(default, str) and _is_like_default(text, value, default):
        return text
    if not isinstance(value, str):
        return value

    in_quotes = f"""--arg '{name}="{text}"'"""
    if types and types <= _OTHER_TYPES:
        raise InputError(f"--arg {name} must be {annotation}, not '{text}'; to pass text, write {in_quotes}")
    if text.strip().lower() in _SWITCHES and not (types & _TEXT_TYPES or isinstance(default, str)):
        _LOG.warning("passed %s the text '%s'; for a bool, write true or false", name, text)
    elif isinstance(default, bool) and not types:
        _LOG.warning("passed %s the text '%s', though its default is %s", name, text, default)
    return text


def _is_like_default(text: str, value: Any, default: str) -> bool:
    """Beside a default of "1.0", 2 is text, and so is none beside "batch". But 1 beside "same" is a number."""
    if value is None:
        return text.strip() != "None" and text.strip().lower() == "none"
    kinds = [float if type(one) is int else type(one) for one in (value, _literal(default, _WORDS))]
    return kinds[0] is kinds[1]


def _literal(text: str, words: dict[str, Any]) -> Any:
    """A Python or JSON literal, or else the text itself. Within brackets, any other word is a string."""
    in_brackets = text.lstrip().startswith(("[", "(", "{"))

    class Words(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            if node.id.lower() in words:
                return ast.Constant(words[node.id.lower()])
            return ast.Constant(node.id) if in_brackets else node

    try:
        return ast.literal_eval(Words().visit(ast.parse(text.strip(), mode="eval")))
    except (ValueError, SyntaxError, TypeError):
        return text
