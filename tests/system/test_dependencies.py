"""The tests run with the development tools installed, which would hide an undeclared dependency.

The test compares files, not top-level names, since a dozen distributions share the name `google`.
"""

import ast
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PACKAGES = ("dashboard", "replication")


def resolve_distributions(requirements):
    """Return the names of the distributions that pip would install for `requirements`."""
    visited = set()
    queue = [Requirement(line) for line in requirements]
    while queue:
        requirement = queue.pop()
        for extra in ("", *requirement.extras):
            if (requirement.name, extra) not in visited:
                visited.add((requirement.name, extra))
                dependencies = map(Requirement, distribution(requirement.name).requires or [])
                queue += [
                    dependency
                    for dependency in dependencies
                    if not dependency.marker or dependency.marker.evaluate({"extra": extra})
                ]
    return {name for name, _ in visited}


def find_imports(node):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from find_imports(child)


@pytest.mark.slow
def test_every_import_is_provided_by_a_runtime_dependency():
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    modules = {
        path.partition(".")[0].removesuffix("/__init__").replace("/", ".")
        for name in resolve_distributions(requirements)
        for path in distribution(name).read_text("RECORD").splitlines()
        if ".py," in path or ".so," in path
    } | {*PACKAGES, *sys.stdlib_module_names}
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
    imported = {name for file in files for name in find_imports(ast.parse(file.read_text()))}
    assert {name for name in imported if modules.isdisjoint(name.rsplit(".", n)[0] for n in range(9))} == set()
