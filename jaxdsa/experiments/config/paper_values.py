"""The `published` rows of a config, each matched with the setting that it reports on."""

from typing import Any

from jaxdsa.compute.job import Job
from jaxdsa.envs import Env, blank_time_step
from jaxdsa.errors import ConfigError, unknown
from jaxdsa.experiments.config.read import MAX_LABEL, Config, check_label
from jaxdsa.experiments.config.sweeps import Spec
from jaxdsa.settings import Declaration, parse
from jaxdsa.store.facts import Published

MAX_ROWS = 1_000
_EXAMPLE = "{source: Table 1, method: vdn, throughput: 0.342}"
_NAMING = ("env", "method", "preset", "variant", "steps", "eval_episodes", "eval_points", "start_from")


def match_published(config: Config, specs: list[Spec], jobs: list[Job]) -> list[list[Published]]:
    """For each resolved spec and its job, what has been published on it."""
    if len(config.published) > MAX_ROWS:
        raise ConfigError(f"published has more than {MAX_ROWS:,} rows, which is the limit.")
    found: list[list[Published]] = [[] for _ in specs]
    facts = [_facts(spec) for spec in specs] if config.published else []
    for number, row in enumerate(config.published, start=1):
        where = f"Row {number} of published"
        if not isinstance(row, dict):
            raise ConfigError(f"{where} must be a mapping, such as {_EXAMPLE}.")
        source = check_label(row.get("source"), f"{where}: its source")
        conditions = {key: value for key, value in row.items() if key in _NAMING or "." in key}
        means = {key: value for key, value in row.items() if key not in (*conditions, "source")}
        if not means:
            raise ConfigError(f"{where} gives no value. Write it as {_EXAMPLE}.")
        matches = [
            i for i, known in enumerate(facts) if all(_is(known, *item) for item in conditions.items())
        ]
        # The command line may select fewer settings than the rows were written for, or sweep to more.
        if len(matches) != 1 and not config.has_arguments:
            raise ConfigError(
                f"{where} fits {len(matches):,} settings, and must fit one. "
                "Give the labels of its env and method, and its value of each swept key."
            )
        for index in matches:
            changed = [key for key in config.overrides if key in facts[index] and key not in conditions]
            note = ", ".join(f"{key}={facts[index][key]}" for key in changed)
            text = f"{source} (run here with {note})"[:MAX_LABEL] if note else source
            found[index].append(Published(source=text, means=_means(where, means, jobs[index].env)))
    return found


def _facts(spec: Spec) -> dict[str, Any]:
    return spec.values | {"env": spec.label("env"), "method": spec.label("method")}


def _is(facts: dict[str, Any], key: str, written: Any) -> bool:
    return key in facts and _equal(facts[key], written)


def _equal(value: Any, written: Any) -> bool:
    """A config's scalars are text, so they are read as the type of the value."""
    if isinstance(value, list) and isinstance(written, list):
        return len(value) == len(written) and all(map(_equal, value, written))
    if value is None or isinstance(value, str):
        return str(value).lower() == str(written).lower()
    try:
        return value == parse("value", Declaration(bool if isinstance(value, bool) else float), written)
    except ConfigError:
        return False


def _means(where: str, written: dict[str, Any], env: Env) -> dict[str, float]:
    metrics = {name.lower(): name for name in (*blank_time_step(env).metrics, "return")}
    for name in written.keys() - metrics:
        raise ConfigError(f"{where}: {unknown('metric', name, metrics)}")
    return {metrics[name]: parse(f"{where}: {name}", Declaration(float), x) for name, x in written.items()}
