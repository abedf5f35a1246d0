"""The trained policies that come with jaxdsa. Each is a small run directory, which is only ever read."""

from pathlib import Path

FOLDER = Path(__file__).parents[2] / "pretrained"
COMMAND = "pretrained_with"  # in the config of its meta.json: the command that trained it


def shipped_policies() -> dict[str, Path]:
    return {meta.parent.name: meta.parent for meta in sorted(FOLDER.glob("*/meta.json"))}


def trained_folder(name: Path) -> Path:
    """The folder called `name`, or else the shipped one."""
    path = name.expanduser()
    return path if path.is_dir() else shipped_policies().get(str(name).lower(), path)


def is_shipped(folder: Path) -> bool:
    return folder.resolve().parent == FOLDER.resolve()
