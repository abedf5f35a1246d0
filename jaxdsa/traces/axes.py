"""Whether the labels along one side of a table are times or channels."""

import enum
import re
from collections.abc import Sequence

import numpy as np

from jaxdsa.traces.cells import TIME_STAMP


class Axis(enum.Enum):
    CLOCK = enum.auto()
    CHANNEL = enum.auto()
    COUNT = enum.auto()  # 0, 1, 2, which numbers slots and channels alike
    EITHER = enum.auto()  # 868.0, 868.1, which is as good in seconds as in MHz


_SUFFIX = r"\.?([ _/]?([(\[].*|id|no|num|number|index|idx|slot|stamp|utc|[mun]?s|secs?|[kmg]?hz))?"
_NAMES = {
    Axis.CLOCK: r"slot|step|sample|sweep|scan|frame|round|t|ts|epoch|time\w*|\w+_time|date\w*|zeit\w*|"
    r"(unix|utc|elapsed|uptime|clock)\w*|ticks?|(milli|micro|nano|[mun])?sec(ond)?s?|[mun]s|millis|micros|"
    r"(year|month|day|hour|minute)s?",
    Axis.CHANNEL: r"((cent(er|re)|rf)[ _]?)?(ch|chan|channels?|kanal|fr[eé]q[^\W\d]*|fc|bin)|[kmg]?hz|"
    r"f(?=.*hz)",
    Axis.COUNT: r"index|idx|id|n|no|nr|row|seq|counter|unnamed: 0",
}
_TEXTS = {
    Axis.CLOCK: rf".*({TIME_STAMP.pattern}).*|[\d.]+ ?[mun]?s|"
    r"(t|time|slot|step|sweep|scan|sample)[ _=#]*[\d.]+",
    Axis.CHANNEL: r"(ch|chan|channel|kanal|bin|band|f|freq|pu)[ _.#-]*[\d.]+|[\d.,]+ ?[kmg]?hz",
    Axis.COUNT: r"(v|x|var|col|column|field|trace|unnamed:)[ _]*\d+",  # what R, MATLAB and others make up
}
_DAY_NUMBERS = ((36_000, 55_000), (730_000, 750_000))  # dates since 2000 in a spreadsheet, and in MATLAB
_UNIX_SECONDS = (0.9e9, 2.2e9)
_RADIO_HZ = (1e7, 1e11)  # below are also kHz and counters of milliseconds


def axis_of_name(name: str) -> Axis | None:
    """From a column's name."""
    return next((axis for axis, word in _NAMES.items() if re.fullmatch(f"(?i)({word}){_SUFFIX}", name)), None)


def axis_of_texts(texts: Sequence[str]) -> Axis | None:
    matching = (axis for axis, text in _TEXTS.items() if all(re.fullmatch(f"(?i){text}", t) for t in texts))
    return next(matching, None) if texts else None


def axis_of_numbers(numbers: np.ndarray) -> Axis | None:
    values = np.unique(numbers[~np.isnan(numbers)])
    if not values.size or values[0] < 0:
        return None
    first, steps = values[0], np.diff(values)
    step = np.median(steps) if steps.size else 0
    is_even = len(steps) < 20 or np.isclose(steps, step, rtol=0.02).mean() > 0.5
    if first > _RADIO_HZ[1] or (0 < step < 1 and any(low < first < high for low, high in _DAY_NUMBERS)):
        return Axis.CLOCK
    # 1.7e9 is both a date and a frequency, but a clock ticks in less than 1,000 s, or in quarters of an hour.
    if _UNIX_SECONDS[0] < first < _UNIX_SECONDS[1] and (step < 1_000 or (step <= 86_400 and not step % 900)):
        return Axis.CLOCK
    if first >= _RADIO_HZ[0] and (step >= 100 or not step) and is_even:
        return Axis.CHANNEL
    if first <= 2 * step < 20_000:
        return Axis.COUNT if step == 1 and first % 1 == 0 else Axis.CLOCK
    return Axis.EITHER if is_even or first >= _RADIO_HZ[0] else Axis.CLOCK
