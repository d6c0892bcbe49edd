"""Lists all that a program can use of blockwave, one line for each name, parameter and flag."""

import argparse
import importlib
import inspect

import click

PACKAGES = [
    "blockwave",
    "blockwave.cli",
    "blockwave.export",
    "blockwave.models",
    "blockwave.plugins.cpu",
    "blockwave.plugins.tensorrt",
    "blockwave.runtime",
]
# Stored Triton repositories and Polygraphy scripts import these by name.
IMPORTED_BY_STORED_FILES = {
    "blockwave.runtime._serving": ["TritonPythonModel"],
    "blockwave.cli._polygraphy_runners": ["SessionRunner", "TorchRunner"],
}
# Their constructors are called only by blockwave, or are Python's own.
NOT_CONSTRUCTED = {"Session", "BlockwaveError", "InputError", "UnavailableError", "TritonPythonModel"}


def interface():
    return [*_python_names(), *_command_line(), *_polygraphy_flags()]


def _python_names():
    public = {package: importlib.import_module(package).__all__ for package in PACKAGES}
    for module, names in (public | IMPORTED_BY_STORED_FILES).items():
        for name in sorted(names):
            value = getattr(importlib.import_module(module), name)
            yield f"{module}.{name}"
            if name not in NOT_CONSTRUCTED and not isinstance(value, click.Command):
                yield from _parameters(f"{module}.{name}", value)
            if inspect.isclass(value):
                yield from _members(f"{module}.{name}", value)


def _members(label, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("blockwave")]
    for name in sorted({name for base in ours for name in vars(base) if not name.startswith("_")}):
        if not name.endswith("_impl"):  # Polygraphy's hooks
            yield f"{label}.{name}"
            if callable(getattr(cls, name)):
                yield from _parameters(f"{label}.{name}", getattr(cls, name))


def _parameters(label, function):
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "by keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"at {index}"
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{label}({parameter.name}{default}) {place}"


def _command_line():
    from blockwave.cli import main

    for name, command in main.commands.items():
        arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
        yield f"blockwave {name} takes {len(arguments)} arguments"
        for option in (parameter for parameter in command.params if isinstance(parameter, click.Option)):
            kind = "flag" if option.is_flag else "values" if option.multiple else "value"
            yield from (f"blockwave {name} {spelling} ({kind})" for spelling in option.opts)
            choices = getattr(option.type, "choices", ())
            yield from (f"blockwave {name} {option.opts[0]} {choice}" for choice in choices)


def _polygraphy_flags():
    from polygraphy.tools.run import Run

    parser: argparse.ArgumentParser = Run().setup_parser()
    flags = [flag for action in parser._actions for flag in action.option_strings]
    yield from (f"polygraphy run {flag}" for flag in flags if flag.startswith("--blockwave"))
