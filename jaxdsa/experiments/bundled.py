"""The configs that come with jaxdsa."""

from pathlib import Path

from jaxdsa.errors import ConfigError, unknown

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, beside it in a checkout.
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def bundled_configs() -> dict[str, Path]:
    return {
        path.relative_to(FOLDER).with_suffix("").as_posix(): path for path in sorted(FOLDER.rglob("*.yaml"))
    }


def find_config(name: str) -> Path:
    """The file called `name`, or else the bundled config."""
    path, bundled = Path(name).expanduser(), bundled_configs()
    if path.exists() and not path.is_dir():
        return path
    if (short := name.lower().removesuffix(".yaml")) in bundled:
        return bundled[short]
    if path.is_dir():
        raise ConfigError(
            f"{name} is a folder. Name a YAML file, or continue a run with: jaxdsa resume {name}"
        )
    if path.suffix:
        raise ConfigError(f"There is no file {name}. `jaxdsa list configs` shows the bundled configs.")
    raise ConfigError(f"{unknown('config', name, bundled)} A method is chosen with method=NAME.")
