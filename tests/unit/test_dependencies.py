"""pyproject.toml declares the libraries that the packages import, and no others."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
PACKAGE_NAMES = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
# Required at run time, though no module imports them.
INDIRECT_DEPENDENCIES = {
    "python-multipart": "FastAPI parses forms with it",
    "tzdata": "zoneinfo reads it where the system has no time zone database",
}
# Imported, but provided by no distribution that both names the module and is declared.
UNMAPPED_MODULES = {
    "dlib": "dlib-bin, of the `paper` extra, lists no top-level module",
    "nvidia": "GPU decoding is optional, and docs/operations.md gives its installation command",
}


def parse_distribution_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name.partition(".")[0] for alias in aliases)
            case ast.ImportFrom(module=module, level=0):
                yield module.partition(".")[0]


@pytest.fixture(scope="module")
def distributions_by_module():
    """Map each third-party module that the packages import to the installed distributions that provide it."""
    paths = chain.from_iterable((REPOSITORY_ROOT / name).rglob("*.py") for name in PACKAGE_NAMES)
    modules = {module for path in paths for module in list_imported_modules(path)}
    providers = packages_distributions()
    third_party_modules = modules - sys.stdlib_module_names - set(PACKAGE_NAMES)
    return {name: set(map(parse_distribution_name, providers.get(name, [name]))) for name in third_party_modules}


def test_every_imported_library_is_declared(distributions_by_module):
    requirements = chain(PYPROJECT["project"]["dependencies"], *PYPROJECT["project"]["optional-dependencies"].values())
    declared_names = set(map(parse_distribution_name, requirements))
    undeclared_modules = {module for module, names in distributions_by_module.items() if not names & declared_names}
    assert undeclared_modules - set(UNMAPPED_MODULES) == set()


def test_every_required_dependency_is_imported(distributions_by_module):
    declared_names = set(map(parse_distribution_name, PYPROJECT["project"]["dependencies"]))
    assert declared_names.difference(*distributions_by_module.values()) == set(INDIRECT_DEPENDENCIES)
