"""An install that is not editable has every part of logmine."""

import tomllib

from tests.helpers import ROOT

SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def package_of(path):
    return ".".join(path.parent.relative_to(ROOT).parts)


def test_every_package_is_named():
    found = set(map(package_of, (ROOT / "logmine").rglob("*.py")))
    assert set(SETUP["packages"]) == {*found, "logmine.grammars"}


def test_every_file_that_is_no_code_is_package_data():
    files = [path for path in (ROOT / "logmine").rglob("*.*") if path.suffix not in (".py", ".pyc")]
    patterns = SETUP["package-data"]
    assert files
    assert [path for path in files if not any(map(path.match, patterns.get(package_of(path), ())))] == []
