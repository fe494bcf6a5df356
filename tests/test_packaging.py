"""The root project bundles every member, with all that they depend on."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def project_in(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))


BUNDLE = project_in(ROOT)
MEMBERS = sorted(
    path.parent for group in ("libs", "services") for path in ROOT.glob(f"{group}/*/pyproject.toml")
)


def test_the_root_depends_on_exactly_what_its_members_do():
    wanted = {each for member in MEMBERS for each in project_in(member)["project"]["dependencies"]}

    assert set(BUNDLE["project"]["dependencies"]) == {
        each for each in wanted if not each.startswith("lastgood-")
    }


def test_every_member_is_bundled_type_checked_and_held_to_the_import_rules():
    tools = BUNDLE["tool"]
    wheel = tools["hatch"]["build"]["targets"]["wheel"]
    sources = {f"{member.relative_to(ROOT)}/src" for member in MEMBERS}
    packages = {
        f"lastgood.{path.parent.name}"
        for each in sources
        for path in ROOT.glob(f"{each}/lastgood/*/py.typed")
    }

    assert set(wheel["packages"]) == {f"{each}/lastgood" for each in sources}
    assert set(wheel["dev-mode-dirs"]) == set(tools["mypy"]["mypy_path"]) == sources
    assert len(packages) == len(MEMBERS)
    assert set(tools["importlinter"]["root_packages"]) == packages
    assert set(re.findall(r"lastgood\.\w+", str(tools["importlinter"]["contracts"][0]["layers"]))) == packages


def test_both_lock_files_pin_every_dependency_alike():
    runtime, dev = (
        set(re.findall(r"^([\w-]+)==(\S+)", (ROOT / name).read_text("utf-8"), re.MULTILINE))
        for name in ("requirements.lock", "requirements-dev.lock")
    )

    assert {re.match(r"[\w-]+", each)[0] for each in BUNDLE["project"]["dependencies"]} <= set(dict(runtime))
    assert runtime <= dev
