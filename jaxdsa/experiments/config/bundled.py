"""The configs that come with jaxdsa."""

from pathlib import Path

from jaxdsa.errors import ConfigError, unknown

_PACKAGE = Path(__file__).parents[2]
# Inside the package in a wheel, beside it in a checkout.
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def bundled_configs() -> dict[str, Path]:
    return {
        path.relative_to(FOLDER).with_suffix("").as_posix(): path for path in sorted(FOLDER.rglob("*.yaml"))
    }


def find_suite(name: str) -> list[Path]:
    """The configs in the folder called `name`, or else in the bundled one. A run directory is no suite."""
    path, short = Path(name).expanduser(), name.lower().rstrip("/")
    if path.is_file() or (path / "meta.json").exists():
        return []
    own = sorted([*path.glob("[!.]*.yaml"), *path.glob("[!.]*.yml")]) if name else []
    if len({config.stem.lower() for config in own}) < len(own):
        raise ConfigError(f"Two configs in {name} have one name, and would share a folder. Rename one.")
    return own or [config for key, config in bundled_configs().items() if key.startswith(f"{short}/")]


def find_config(name: str) -> Path:
    """The file called `name`, or else the bundled config."""
    path, bundled = Path(name).expanduser(), bundled_configs()
    if path.exists() and not path.is_dir():
        return path
    if (short := name.lower().removesuffix(".yaml")) in bundled:
        return bundled[short]
    if path.is_dir():
        raise ConfigError(
            f"{name} is a folder, and not one of configs. To continue a run: jaxdsa resume {name}"
        )
    if path.suffix:
        raise ConfigError(f"There is no file {name}. `jaxdsa list configs` shows the bundled configs.")
    known = {*bundled, *(key.split("/")[0] for key in bundled)}
    raise ConfigError(f"{unknown('config', name, known)} A method is chosen with method=NAME.")
