"""The package as a whole: its public names, and how its modules may use each other."""

import graphlib
import importlib
import inspect
import re
from pathlib import Path

import pytest

from blockwave.cli import main
from tests.interface import IMPORTED_BY_STORED_FILES, NOT_CONSTRUCTED, PACKAGES
from tests.sources import ROOT, SOURCES, source_of
from tests.support import run_python

MAY_IMPORT = {
    "core": set(),
    "plugins": {"core"},
    "models": {"core"},
    "export": {"core", "models", "plugins"},
    "runtime": {"core", "plugins"},
    "cli": {"core", "plugins", "models", "export", "runtime"},
}
BY_NAME = {source.name: source for source in SOURCES}
PUBLIC = [(package, name) for package in PACKAGES for name in importlib.import_module(package).__all__]


def module_of(imported):
    while imported not in BY_NAME:
        imported = imported.rpartition(".")[0]
    return BY_NAME[imported]


def our_imports(source):
    return [name for name in source.imports() if name.split(".")[0] == "blockwave"]


def private_imports(source):
    """A module or a name that starts with one underscore is for the package that holds it."""
    for imported in our_imports(source):
        parts = imported.split(".")
        for index, part in enumerate(parts):
            if re.match("_(?!_)", part) and ".".join(parts[:index]) != source.package:
                yield imported


def test_imports_only_point_up_the_layers():
    used = {(source.folder, module_of(name).folder) for source in SOURCES for name in our_imports(source)}
    assert {(user, other) for user, other in used if other not in {user, *MAY_IMPORT[user]}} == set()


def test_no_package_imports_anothers_private_modules():
    assert [(source.name, imported) for source in SOURCES for imported in private_imports(source)] == []


@pytest.mark.parametrize(
    "line",
    [
        "from blockwave.export.capture._tracing import trace",
        "from blockwave.export.capture import _tracing",
        "import blockwave.export._export",
        "def f():\n from blockwave.files import _move_in",
    ],
)
def test_a_private_import_would_be_found(line):
    assert list(private_imports(source_of(Path("export/lowering/_new.py"), line)))


def test_no_import_is_circular():
    needs = {source.name: {module_of(name).name for name in our_imports(source)} - {source.name} for source in SOURCES}
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(SOURCES)


def test_every_folder_of_modules_is_a_package():
    assert {source.package for source in SOURCES} <= set(BY_NAME)


@pytest.mark.parametrize(("package", "name"), PUBLIC)
def test_public_name_is_in_the_reference(package, name):
    section = (ROOT / "docs/api.md").read_text().split(f"## `{package}`\n")[1].split("\n## ")[0]
    assert re.search(rf"`{name}[`(]", section)


@pytest.mark.parametrize(
    ("package", "name"), [*PUBLIC, *((module, n) for module, names in IMPORTED_BY_STORED_FILES.items() for n in names)]
)
def test_public_name_documents_its_arguments(package, name):
    value = getattr(importlib.import_module(package), name)
    assert value.__doc__
    if name not in NOT_CONSTRUCTED and value is not main and not name.startswith("FFTConv"):
        parameters = inspect.signature(value).parameters
        assert [parameter for parameter in parameters if f"{parameter}: " not in value.__doc__] == []


def test_help_imports_nothing_heavy():
    code = """
import sys
from blockwave.cli import main
for arguments in [[], *([name] for name in main.commands)]:
    main([*arguments, "--help"], standalone_mode=False)
print(sorted({"numpy", "onnx", "torch", "rich", "polygraphy"} & set(sys.modules)))
"""
    assert run_python(code).splitlines()[-1] == "[]"
