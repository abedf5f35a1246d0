"""The notebooks' first cell, with pip mocked. .ci/colab runs it for real."""

import importlib.machinery
import importlib.metadata
import importlib.util
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
CELLS = {
    "".join(json.loads(path.read_bytes())["cells"][0]["source"]) for path in ROOT.glob("notebooks/*.ipynb")
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Runs the cell beside a folder called jaxdsa that is no package. Returns what pip was to install."""
    monkeypatch.chdir(tmp_path)

    def install(source, status=0):
        commands = []

        def pip(command, **_):
            commands.append([str(word) for word in command])
            return subprocess.CompletedProcess(command, status, "what pip said")

        (cell,) = CELLS
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "run", pip)
            patch.setattr(
                importlib.util, "find_spec", lambda name: importlib.machinery.ModuleSpec(name, None)
            )
            exec(cell.replace('SOURCE = ".."', f"SOURCE = {source!r}"), {})
        return commands[0][4:]

    return install


def test_it_installs_from_an_address_a_file_or_a_clone_and_holds_numpy_and_jax(install):
    held = [f"{name}=={importlib.metadata.version(name)}" for name in ("numpy", "jax", "jaxlib")]
    assert install("git+file:///srv/jaxdsa.git") == ["git+file:///srv/jaxdsa.git", *held]
    Path("jaxdsa/jaxdsa").mkdir(parents=True)
    for name in ("jaxdsa.zip", "jaxdsa/jaxdsa/__init__.py"):
        Path(name).touch()
    for source in ("jaxdsa.zip", "jaxdsa"):  # a bare name would send pip to its index
        assert install(source) == [str(Path(source).resolve()), *held]


def test_it_says_what_went_wrong(install):
    with pytest.raises(FileNotFoundError, match="Set SOURCE"):
        install("..")
    with pytest.raises(RuntimeError, match="what pip said"):
        install(str(ROOT), status=1)


def test_no_bound_makes_pip_replace_a_package_of_colabs():
    colab = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / ".ci/colab.txt").read_text(), re.MULTILINE))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = [each for each in map(Requirement, project["dependencies"]) if each.name in colab]
    assert needed and [each.name for each in needed if colab[each.name] not in each.specifier] == []
