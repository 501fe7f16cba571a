"""The compiled parts are optional, so an install that lacks a C file would succeed in silence."""

import pytest

from tests.support import REPOSITORY


def test_pyproject_lists_each_c_file_under_its_module():
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))
    listed = {
        (module["name"], source)
        for module in project["tool"]["setuptools"]["ext-modules"]
        for source in module["sources"]
    }
    found = set()
    for path in (path.relative_to(REPOSITORY) for path in REPOSITORY.glob("benchlib/**/*.c")):
        own_module = ".".join(path.with_suffix("").parts)
        module = "benchlib.intercept._layer" if path.parent.name == "native" else own_module
        found.add((module, path.as_posix()))
    assert listed == found
