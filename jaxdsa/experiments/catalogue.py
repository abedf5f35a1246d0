"""`jaxdsa list` and docs/settings.md, both read from the declarations of the settings."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich.table import Table

from jaxdsa.envs import ENVS, make_env
from jaxdsa.errors import unknown
from jaxdsa.experiments.bundled import bundled_configs
from jaxdsa.experiments.config import OPTIONS
from jaxdsa.experiments.console import plain_console
from jaxdsa.methods import METHODS, PRESETS, make_method
from jaxdsa.settings import Declaration, declarations, values
from jaxdsa.training import population


class Listing(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def terminal(self) -> Table:
        table = Table(title=f"{self.title}: {self.note}", title_justify="left", box=None, expand=True)
        for name in self.header:
            table.add_column(name, overflow="fold", no_wrap=name == self.header[0])
        for row in self.rows:
            table.add_row(*row)
        return table

    def markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *([f"`{row[0]}`", *row[1:]] for row in self.rows)]
        lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
        return "\n".join([f"## {self.title}", "", self.note, "", *lines, ""])


def show(name: str | None, as_markdown: bool) -> None:
    console, configs = plain_console(), bundled_configs()
    if name in configs:
        print(configs[name].read_text(encoding="utf-8"), end="")
    elif as_markdown:
        print(reference() if name is None else _listings(name)[0].markdown(), end="")
    else:
        for listing in _listings(name):
            console.print(listing.terminal(), "")


def _listings(name: str | None) -> list[Listing]:
    indexes = {"methods": _methods, "envs": _envs, "configs": _configs, "keys": _keys}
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
        "# Settings\n\nThis page is generated from the declarations in the code; `jaxdsa list NAME` prints any of "
        "its tables.\nTo update it, run `jaxdsa list --markdown > docs/settings.md`.\n\nA setting marked * is a "
        "number that batches: a sweep over it compiles once.\n"
    )
    sections = [_keys(), _envs(), *map(_env, ENVS), _methods(), *map(_method, METHODS)]
    return "\n".join([head, *(section.markdown() for section in sections)])


def _methods() -> Listing:
    rows = [(name, recipe.summary) for name, recipe in METHODS.items()]
    return Listing("Methods", "Choose with method=NAME.", ("Name", "Summary"), rows)


def _envs() -> Listing:
    rows = [(name, _summary(cls)) for name, cls in ENVS.items()]
    return Listing("Tasks", "Choose with env=NAME.", ("Name", "Summary"), rows)


def _configs() -> Listing:
    rows = [(name, _first_comment(path)) for name, path in bundled_configs().items()]
    return Listing("Configs", "Start with jaxdsa run NAME.", ("Name", "Summary"), rows)


def _keys() -> Listing:
    keys = OPTIONS | {f"pbt.{name}": each for name, each in population.OPTIONS.items()}
    rows = [(name, _text(each.default), _allowed(each), each.doc) for name, each in keys.items()]
    rows.append(("pbt.NAME", "", "[low, high]", "Search the method's setting NAME, starting in this range."))
    return Listing(
        "Keys", "For a config or the command line.", ("Key", "Default", "Allowed", "Meaning"), rows
    )


def _env(name: str) -> Listing:
    env = make_env(name)
    note = f"{_summary(type(env))} A run takes {env.default_steps:,} steps by default."
    return _settings(name, "env", note, {"Default": env})


def _method(name: str) -> Listing:
    env, recipe = make_env("dsa"), METHODS[name]
    presets = [preset for preset in PRESETS if preset in recipe.presets.get(env.family, {})]
    columns = {f"{preset} (dsa)": make_method(name, env, preset=preset) for preset in presets}
    return _settings(name, "method", f"{recipe.summary}.", columns or {"Default": make_method(name, env)})


def _settings(name: str, kind: str, note: str, columns: dict[str, Any]) -> Listing:
    declared = {key: each for built in columns.values() for key, each in declarations(built).items()}
    chosen = [values(built) for built in columns.values()]
    rows = [
        (
            f"{kind}.{key}",
            *(_text(column[key]) if key in column else "" for column in chosen),
            _allowed(each) + ("" if each.static or each.parts else " *"),
            each.doc,
        )
        for key, each in declared.items()
    ]
    return Listing(name, note, ("Key", *columns, "Allowed", "Meaning"), rows)


def _allowed(declaration: Declaration) -> str:
    if declaration.choices:
        return ", ".join([*declaration.choices, *(["module:Class"] if declaration.parts else [])])
    if declaration.type is bool:
        return "true, false"
    bounds = {">": declaration.above, "≥": declaration.low, "≤": declaration.high}
    return ", ".join(f"{sign} {bound:.10g}" for sign, bound in bounds.items() if bound is not None)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _summary(cls: type) -> str:
    return (cls.__doc__ or "").strip().partition("\n")[0]


def _first_comment(path: Path) -> str:
    return path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
