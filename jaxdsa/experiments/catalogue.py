"""`jaxdsa list` and docs/settings.md, both read from the declarations of the settings."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich.table import Table

from jaxdsa.envs import ENVS, make_env
from jaxdsa.errors import unknown
from jaxdsa.experiments.config.bundled import bundled_configs
from jaxdsa.experiments.config.read import OPTIONS
from jaxdsa.experiments.console import plain_console
from jaxdsa.experiments.policies.shipped import COMMAND, shipped_policies
from jaxdsa.methods import METHODS, PRESETS, Method, make_method, preset_used
from jaxdsa.settings import Declaration, declarations, values
from jaxdsa.store.meta import read_meta
from jaxdsa.training import population


class Listing(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def terminal(self) -> Table:
        """Two columns, which fit a narrow window: the values and the range go under the meaning."""
        table = Table(box=None, show_header=False)
        table.add_column(no_wrap=True, style="bold")
        table.add_column(overflow="fold")
        for name, *facts, meaning in self.rows:
            named = [f"{title}: {fact}" for title, fact in zip(self.header[1:], facts, strict=False) if fact]
            table.add_row(name, f"{meaning}\n{'; '.join(named)}".strip())
        return table

    def markdown(self) -> str:
        return f"## {self.title}\n\n{self.note}\n\n{_markdown_table(self.header, self.rows)}"


def show(name: str | None, as_markdown: bool) -> None:
    console, configs = plain_console(), bundled_configs()
    if name in configs:
        print(configs[name].read_text(encoding="utf-8"), end="")
    elif as_markdown:
        print(reference() if name is None else _listings(name)[0].markdown(), end="")
    else:
        for listing in _listings(name):
            console.print(f"{listing.title}: {listing.note}", listing.terminal(), "", sep="\n")


def _listings(name: str | None) -> list[Listing]:
    indexes = {"methods": _methods, "envs": _envs, "configs": _configs, "policies": _policies, "keys": _keys}
    if name is None:
        return [index() for index in indexes.values()]
    name = name.lower()
    if name in indexes:
        return [indexes[name]()]
    if name in ENVS:
        return [_env(name)]
    if name in METHODS:
        return [_method(name)]
    raise unknown("name", name, [*indexes, *ENVS, *METHODS, *bundled_configs()])


def reference() -> str:
    """The text of docs/settings.md."""
    head = (
        "# Settings\n\n"
        "This page is generated from the code by `jaxdsa list --markdown > docs/settings.md`.\n"
        "`jaxdsa list NAME` prints the settings of one method or task.\n\n"
        "A sweep over a setting that batches compiles once, and `vmap` and `pbt` work on it.\n"
    )
    families: dict[type, list[str]] = {}
    for name, recipe in METHODS.items():
        families.setdefault(recipe.cls, []).append(name)
    listings = [_keys(), _envs(), *map(_env, ENVS), _methods()]
    return "\n".join([head, *(listing.markdown() for listing in listings), *map(_family, families.values())])


def _methods() -> Listing:
    rows = [(name, recipe.summary) for name, recipe in METHODS.items()]
    return Listing("Methods", "Choose with method=NAME.", ("Name", "Summary"), rows)


def _envs() -> Listing:
    rows = [(name, _summary(cls)) for name, cls in ENVS.items()]
    return Listing("Tasks", "Choose with env=NAME.", ("Name", "Summary"), rows)


def _configs() -> Listing:
    rows = [(name, _first_comment(path)) for name, path in bundled_configs().items()]
    return Listing(
        "Configs", "Start with jaxdsa run NAME. A folder's name runs all of it.", ("Name", "Summary"), rows
    )


def _policies() -> Listing:
    rows = [(name, f"From: {read_meta(path).config[COMMAND]}") for name, path in shipped_policies().items()]
    note = "Trained already. Try: jaxdsa evaluate adhoc env.n_agents=50 env.n_channels=20"
    return Listing("Policies", note, ("Name", "Summary"), rows)


def _keys() -> Listing:
    keys = OPTIONS | {f"pbt.{name}": each for name, each in population.OPTIONS.items()}
    rows = [(name, _text(each.default), _allowed(each), each.doc) for name, each in keys.items()]
    rows.append(("pbt.NAME", "", "[low, high]", "Search the method's setting NAME, starting in this range."))
    return Listing(
        "Keys", "For a config or the command line.", ("Key", "Default", "Allowed", "Meaning"), rows
    )


def _env(name: str) -> Listing:
    env = ENVS[name]()  # unchecked, so that a task whose extra is missing can be listed
    note = f"{_summary(type(env))} A run takes {env.default_steps:,} steps by default."
    return _settings(name, "env", note, declarations(env), {"Default": values(env)})


def _presets(name: str) -> dict[str, Method]:
    """The method with each of its presets for spectrum access."""
    env = make_env("dsa")
    return {preset_used(name, env, preset): make_method(name, env, preset=preset) for preset in PRESETS}


def _declared(methods: Iterable[Method]) -> dict[str, Declaration]:
    return {key: each for method in methods for key, each in declarations(method).items()}


def _method(name: str) -> Listing:
    presets = _presets(name)
    columns = {preset: values(method) for preset, method in presets.items()}
    note = f"{METHODS[name].summary}. The values are those on dsa."
    return _settings(name, "method", note, _declared(presets.values()), columns)


def _family(names: list[str]) -> str:
    """Methods of one class share a table. Below it stands what each of their presets changes."""
    methods = {(name, preset): method for name in names for preset, method in _presets(name).items()}
    declared = _declared(methods.values())
    defaults = {key: each.default for key, each in declared.items()}
    presets: dict[tuple[str, str], list[str]] = {}
    for (name, preset), method in methods.items():
        texts = {key: _text(value) for key, value in values(method).items()}
        changes = [f"`{key}={text}`" for key, text in texts.items() if text != _text(defaults[key])]
        presets.setdefault((name, " ".join(changes)), []).append(preset)
    rows = [(name, ", ".join(which), changes) for (name, changes), which in presets.items() if changes]
    note = "One learner, put together in different ways." if names[1:] else f"{METHODS[names[0]].summary}."
    table = _settings(", ".join(names), "method", note, declared, {"Default": defaults}).markdown()
    return f"{table}\n{_markdown_table(('Method', 'Preset', 'Changes on dsa'), rows)}" if rows else table


def _settings(
    title: str, kind: str, note: str, declared: dict[str, Declaration], columns: dict[str, dict[str, Any]]
) -> Listing:
    rows = [
        (
            f"{kind}.{key}",
            *(_text(column[key]) if key in column else "" for column in columns.values()),
            _allowed(each),
            "" if each.static or each.parts else "yes",
            each.doc,
        )
        for key, each in declared.items()
    ]
    return Listing(title, note, ("Key", *columns, "Allowed", "Batches", "Meaning"), rows)


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([f"`{row[0]}`", *row[1:]] for row in rows)]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def _allowed(declaration: Declaration) -> str:
    if declaration.choices:
        return ", ".join([*declaration.choices, *(["module:Class"] if declaration.parts else [])])
    if declaration.type is bool:
        return "true, false"
    bounds = {">": declaration.above, "≥": declaration.low, "≤": declaration.high}
    return " and ".join(f"{sign} {bound:,.10g}" for sign, bound in bounds.items() if bound is not None)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _summary(cls: type) -> str:
    return (cls.__doc__ or "").strip().partition("\n")[0]


def _first_comment(path: Path) -> str:
    return path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
