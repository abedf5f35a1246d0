"""Commas separate the values of a sweep, so a number written with one must not pass for several."""

import functools
import math
import re
import typing

from jaxdsa.settings import Declaration, declarations

_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+"
_DECIMAL = r"-?\d+,\d+(?:[eE]-?\d+)?"
_USUAL_SIZE = 32  # of a setting of the user's, whose declaration is not known yet


def one_number(key: str, text: str) -> str | None:
    """The number that `text` is likelier to be than a sweep of `key`, as it should be written."""
    declared = _declared(key)
    if grouped := re.fullmatch(f"({_GROUPED})(?:,{_GROUPED})*", text):
        number = grouped[1]
        if ",0" in text or (key != "seeds" and _likelier_whole(number, declared)):
            return number.replace(",", "_")
    if decimal := re.fullmatch(rf"({_DECIMAL})(?:,0,\d+)*", text):
        number = decimal[1]
        if _has_padding(number) or _likelier_fraction(key, number, declared):
            return number.replace(",", ".")
    return None


def surely_one_number(text: str) -> str | None:
    """The same among the items of a list, where only a leading zero gives it away: [24,000, 48,000]."""
    return one_number("", text) if _has_padding(text) else None


def is_numeric(key: str) -> bool:
    """Whether `key` is a built-in setting that takes numbers."""
    return _declared(key) is not None


def _has_padding(text: str) -> bool:
    return bool(re.search(r",0\d", text)) and not re.match(r"0\d", text)


def _likelier_whole(text: str, declared: Declaration | None) -> bool:
    """Whether 2,400 is nearer to the setting's usual size than 2 is, or almost as near."""
    items, whole = [int(item) for item in text.split(",")], int(text.replace(",", ""))
    if (items[0] >= 100 and items == sorted(items)) or (declared and not _allows(declared, whole)):
        return False
    usual = (declared.default or math.sqrt(declared.high or 1)) if declared else _USUAL_SIZE
    return abs(math.log(whole / usual)) < abs(math.log(items[0] / usual)) + math.log(2)


def _likelier_fraction(key: str, text: str, declared: Declaration | None) -> bool:
    if declared is None or float not in _types(declared.type):
        return False
    if not _allows(declared, float(text.replace(",", "."))):
        return False
    if not all(_allows(declared, float(part)) for part in text.split(",")):
        return True
    is_small = (declared.high or math.inf) <= 1 or 0 < (declared.default or 0) < 1
    is_small |= declared.default is None and not key.endswith("_db")  # null switches these off, not 0
    return is_small and bool(re.fullmatch(r"0,\d+|[1-9],\d+[eE]-\d+", text))


def _allows(declared: Declaration, value: float) -> bool:
    low, high, above = declared.low, declared.high, declared.above
    return (
        (low is None or value >= low) and (high is None or value <= high) and (above is None or value > above)
    )


def _types(kind: typing.Any) -> tuple:
    return kind, *typing.get_args(kind)


def _declared(key: str) -> Declaration | None:
    """By its full name or, as inside an entry of a file, by its last part."""
    known = _numeric_settings()
    return next((known[name] for name in (key, f"env.{key}", f"method.{key}") if name in known), None)


@functools.cache
def _numeric_settings() -> dict[str, Declaration]:
    # Imported late, since reading a config starts with parsing.
    from jaxdsa.envs import ENVS
    from jaxdsa.experiments.config.read import OPTIONS
    from jaxdsa.methods import METHODS

    found = dict(OPTIONS)
    for kind, classes in (("env", ENVS.values()), ("method", [recipe.cls for recipe in METHODS.values()])):
        for cls in dict.fromkeys(classes):
            parts = [
                {name: part()} for name, d in declarations(cls()).items() for part in (d.parts or {}).values()
            ]
            for chosen in ({}, *parts):
                found = {f"{kind}.{name}": d for name, d in declarations(cls(**chosen)).items()} | found
    return {name: d for name, d in found.items() if {int, float} & set(_types(d.type))}
