"""YAML files and key=value arguments as nested lists, dicts and text.

Scalars stay text, and the setting that receives one converts it. YAML's own typing would read `1e-3` as
text, the seed `010` as 8 and the label `no` as false.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config import commas

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 100_000

_NULLS = ("", "~", "null", "Null", "NULL")
_VERBATIM = ("options", "env.options")  # mappings that go to other people's code, which converts nothing
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None}
_ADVICE = "Write one number as 2_400 or 0.3, and a sweep as [2, 400]"


def parse_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a config.")
    try:
        content = _Reader(data).document()
    except yaml.MarkedYAMLError as error:
        raise ConfigError(f"{path}, {_locate(error)}") from None
    except yaml.YAMLError as error:
        raise ConfigError(
            f"{path} is not UTF-8 text ({str(error).splitlines()[0]}). Save it as UTF-8."
        ) from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path} must hold lines of `key: value`, such as `method: [greedy, vdn]`.")
    return content


def parse_overrides(arguments: Iterable[str]) -> dict[str, list[Any]]:
    """`a=1,2 b=[3,4]` is {"a": ["1", "2"], "b": [["3", "4"]]}: commas outside brackets sweep."""
    overrides: dict[str, list[Any]] = {}
    for argument in arguments:
        key, _, text = argument.partition("=")
        key = key.strip().lower()
        if not key or not text.strip():
            raise ConfigError(
                f"Expected key=value, without spaces, but got {argument!r}. A CONFIG goes first."
            )
        if key.startswith("env.options."):
            raise ConfigError(
                f'Give the options as one mapping, as in "env.options={{N: 3}}", and not {key}.'
            )
        if key in overrides:
            raise ConfigError(f"{key} is given twice. To sweep it, write {key}=a,b.")
        if "," in text and (number := commas.one_number(key, text.strip())):
            sweep = f" If you do mean a sweep, end it with a comma: {argument},"
            raise ConfigError(
                f"Commas sweep, so {argument} is no single number. Write {number}."
                + ("" if commas.surely_one_number(text) else sweep)
            )
        try:
            overrides[key] = _Reader(f"[{text}]").document(key if key in _VERBATIM else "")
        except yaml.YAMLError as error:
            problem = getattr(error, "problem", "it is not text")
            raise ConfigError(
                f"Cannot read {argument!r}: {problem}. Check its brackets and commas."
            ) from None
        if not isinstance(overrides[key], list):
            raise ConfigError(f"Cannot read {argument!r}. Check its brackets and commas.")
    return overrides


def _locate(error: yaml.MarkedYAMLError) -> str:
    assert error.problem_mark is not None
    line = error.problem_mark.line + 1
    if "'\\t'" in str(error.problem):
        return f"line {line}: YAML allows no tab here. Use spaces."
    if error.context_mark is None or error.context_mark.line + 1 == line:
        return f"line {line}: {error.problem}."
    return (
        f"line {line}: {error.problem} ({error.context} that starts on line {error.context_mark.line + 1})."
    )


class _Reader:
    """Builds values from PyYAML's events, so that limits hold while it reads and tags construct nothing."""

    def __init__(self, source: str | bytes) -> None:
        self.events = yaml.parse(source, yaml.BaseLoader)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.count = 0
        self.deepest = 0
        self.verbatim = False

    def document(self, key: str = "") -> Any:
        documents = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                documents.append(self.value(next(self.events), 0, key))
                if len(documents) > 1 and documents[-1] is not None:
                    raise _refusal(event, "a second document starts here; a config holds one")
        return documents[0] if documents else None

    def value(self, event: Any, depth: int, key: str = "") -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _refusal(event, f"*{event.anchor} refers to no complete anchor above it")
            value, size, height = self.anchors[event.anchor]
            self.spend(event, size, depth + height)
            return value
        if event.tag is not None:
            raise _refusal(event, f"tags such as {event.tag} are not allowed in a config")

        count_before, deepest_before, self.deepest = self.count, self.deepest, depth
        self.spend(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.style is None and event.value in _NULLS else event.value
            if self.verbatim and event.style is None and value is not None:
                value = typed(value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(depth + 1, key)
        else:
            outside, self.verbatim = self.verbatim, self.verbatim or key in _VERBATIM
            value = self.mapping(depth + 1)
            self.verbatim = outside
        if event.anchor is not None:
            self.anchors[event.anchor] = (value, self.count - count_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def items(self) -> Iterable[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def sequence(self, depth: int, key: str) -> list[Any]:
        values, events = [], []
        for event in self.items():
            values.append(self.value(event, depth, key if key in _VERBATIM else ""))
            events.append(event)
        runs = [] if self.verbatim else _unspaced(events)
        for event, text in runs:
            number = commas.surely_one_number(text)
            # In brackets [0,1] is a list, but not beside items that have a space between them.
            if key and not number and (len(runs) > 1 or re.search(r",\d{3}$", text)):
                number = commas.one_number(key, text)
            if number:
                raise _comma(event, text, f"Write {number}, or for several values a space after each comma")
        return values

    def mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        last: Any = None
        for event in self.items():
            key = self.value(event, depth)
            if self.verbatim and isinstance(event, yaml.ScalarEvent):
                key = event.value
            if not isinstance(key, str):
                raise _refusal(event, "a key must be a name")
            if (key := key if self.verbatim else key.lower()) in own:
                raise _refusal(event, f"{key!r} is given twice; keep one")
            before, last = last, next(self.events)
            own[key] = self.value(last, depth, key)
            if own[key] is None and (cut := _unspaced([before, event])):  # {steps: 2,400} has the key 400
                raise _comma(event, cut[0][1], _ADVICE)
            # A class of the user's may take text under the name of a built-in number.
            if (
                _is_numbers(last)
                and "," in last.value
                and ":" not in str(own.get("name"))
                and commas.is_numeric(key)
            ):
                raise _comma(last, last.value, _ADVICE)
            if key == "<<" and not all(isinstance(base, dict) for base in as_list(own[key])):
                raise _refusal(event, "<< merges mappings only")
        bases = as_list(own.pop("<<", []))
        return {key: value for mapping in [*reversed(bases), own] for key, value in mapping.items()}

    def spend(self, event: Any, values: int, depth: int) -> None:
        self.count += values
        self.deepest = max(self.deepest, depth)
        if self.count > MAX_VALUES:
            raise _refusal(
                event, f"more than {MAX_VALUES:,} values with aliases expanded, which is the limit"
            )
        if depth > MAX_DEPTH:
            raise _refusal(event, f"nested more than {MAX_DEPTH} deep, which is the limit")


def typed(text: str) -> Any:
    """A number, a truth value or None where the text spells one."""
    if re.fullmatch(r"[-+]?\d+(_\d+)*", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        return float(text)
    return _WORDS.get(text.lower(), text)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_numbers(event: Any) -> bool:
    is_plain = isinstance(event, yaml.ScalarEvent) and event.style is None
    return is_plain and bool(re.fullmatch(r"-?\d[\d.,eE -]*", event.value))


def _unspaced(events: list[Any]) -> list[tuple[Any, str]]:
    """Each stretch of numbers with nothing but a comma between them: its first event, and its text."""
    runs: list[list[Any]] = []
    for event in filter(_is_numbers, events):
        if runs and event.start_mark.index == runs[-1][-1].end_mark.index + 1:
            runs[-1].append(event)
        else:
            runs.append([event])
    return [(run[0], ",".join(event.value for event in run)) for run in runs if len(run) > 1]


def _comma(event: Any, text: str, advice: str) -> yaml.MarkedYAMLError:
    return _refusal(event, f"a comma is no part of a number such as {text:.80}. {advice}")


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
