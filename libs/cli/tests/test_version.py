"""The command names its release."""

import tomllib
from pathlib import Path

import pytest

from lastgood.cli.main import main

ROOT = Path(__file__).parents[3]


def test_every_package_has_the_version_that_the_command_prints(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])

    projects = [ROOT / "pyproject.toml", *ROOT.glob("[ls]*/*/pyproject.toml")]
    versions = {tomllib.loads(each.read_text("utf-8"))["project"]["version"] for each in projects}
    assert [f"lastgood {each}\n" for each in versions] == [capsys.readouterr().out]
