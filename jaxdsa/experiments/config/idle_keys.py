"""Refusing a key or a swept value that can affect no run, since it is most likely a slip."""

import difflib

from jaxdsa.errors import ConfigError, unknown
from jaxdsa.experiments.config.read import DECIDES, TOP_LEVEL, Config, Keys
from jaxdsa.experiments.config.sweeps import DEFAULT, Spec, under
from jaxdsa.training import population


def refuse_repeated_values(specs: list[Spec]) -> None:
    """The specs are resolved, so that two spellings of one number are equal."""
    positions: dict[tuple[str, str, str], int | None] = {}
    for spec in specs:
        for kind in DECIDES:
            for name in spec.swept(kind):
                value, position = spec.values[name], spec.origin(name).position
                if positions.setdefault((spec.label(kind), name, repr(value)), position) != position:
                    raise ConfigError(f"{name} has the value {value!r} repeated. Give each value once.")


def refuse_idle_keys(config: Config, specs: list[Spec]) -> None:
    """The specs are resolved, so they hold only the keys that their task and method took."""

    def check(layers: dict[str, Keys], reached: list[Spec], kinds: list[str]) -> None:
        used = {(origin.layer, name) for spec in reached for name, origin in spec.origins.items()}
        for layer, keys in layers.items():
            for name in keys:
                if (layer, name) not in used and (layer == "command line" or name not in config.overrides):
                    raise _idle(name, reached, kinds)

    check({"command line": config.overrides, "file": config.shared}, specs, [*DECIDES])
    for entry in (*config.envs, *config.methods):
        # The command line may select only some of the settings that the cases were written for.
        layers = {"entry": entry.keys} | ({} if config.has_arguments else entry.case_layers)
        check(layers, [spec for spec in specs if spec.label(entry.kind) == entry.label], [entry.kind])

    # Otherwise runs.csv would name a preset of which nothing was used.
    if "preset" in config.overrides and not any(
        DEFAULT in under("method", spec.origins).values() for spec in specs
    ):
        raise ConfigError(f"preset can affect no run: {config.path} fixes every setting of its methods.")


def _idle(name: str, specs: list[Spec], kinds: list[str]) -> ConfigError:
    known = {key for spec in specs for kind in kinds for key in spec.keys_of(kind)}
    if name in known:
        return ConfigError(
            f"{name} can affect no run: it is overridden, or its case never applies. Remove it."
        )
    kind, _, short = name.rpartition(".")
    if kind == "method" and f"pbt.{short}" in known:
        return ConfigError(f"{name} can affect no run, since pbt.{short} searches it. Remove one of them.")
    if kind == "pbt":
        if short in population.OPTIONS:
            return ConfigError(f"{name} needs a setting to search, such as pbt.lr=[1e-4,1e-2].")
        error = unknown("setting", short, [*population.OPTIONS, *under("method", dict.fromkeys(known))])
        return ConfigError(f"{name} can affect no run. {error}")
    by_short_name = {key.rpartition(".")[2]: key for key in (*sorted(known), *TOP_LEVEL)}
    if kind in DECIDES and short not in by_short_name:
        labels = dict.fromkeys(spec.label(kind) for spec in specs)
        error = unknown("setting", short, under(kind, dict.fromkeys(known)))
        return ConfigError(f"{name} can affect no run of {', '.join(labels):.200}. {error}")
    if nearest := difflib.get_close_matches(short, by_short_name, n=1):
        return ConfigError(f"Unknown key {name!r}. Did you mean '{by_short_name[nearest[0]]}'?")
    return unknown("key", name, [*TOP_LEVEL, "env.*", "method.*", "pbt.*"])
