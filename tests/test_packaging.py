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
    native = REPOSITORY / "benchlib/intercept/native"
    found = {("benchlib.intercept._layer", "benchlib/intercept/native/layer.c")}
    for path in (path.relative_to(REPOSITORY) for path in REPOSITORY.glob("benchlib/**/*.c")):
        if path.parent.name != "native":
            found.add((".".join(path.with_suffix("").parts), path.as_posix()))
        elif path.name != "layer.c":
            assert f'#include "{path.name}"' in (native / "layer.c").read_text()
    assert listed == found
