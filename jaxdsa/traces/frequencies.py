"""Frequencies as people type and read them."""

import re
from collections.abc import Sequence

import numpy as np

from jaxdsa.errors import ConfigError

_FREQUENCY = r"(\d+(?:\.\d*)?(?:e\+?\d{1,2})?)\s*(ghz|mhz|khz|hz|g|m|k)?"
_UNITS = {"g": 1e9, "m": 1e6, "k": 1e3, "h": 1.0}
_SMALLEST_BARE_HZ = 100_000  # as MHz, that is above any receiver
_SMALLEST_BARE_MHZ = 50  # a table's smaller labels are channel numbers


def parse_band(band: str | tuple[float, float]) -> tuple[float, float]:
    """From text such as 88-108MHz or 88M:108M, or from a pair in Hz."""
    if isinstance(band, str):
        match = re.fullmatch(rf"{_FREQUENCY}\s*(?:-|–|:|,|to)\s*{_FREQUENCY}", band.strip().lower())
        if not match:
            raise ConfigError(f"Cannot read the band {band!r}. Write it as in --band 88-108MHz.")
        last_unit = match[4] or match[2] or ("h" if float(match[3]) >= _SMALLEST_BARE_HZ else "m")
        low, high = _hertz(match[1], match[2] or last_unit), _hertz(match[3], last_unit)
    else:
        low, high = band
    if not low < high:
        raise ConfigError(f"The band {band!r} must go from a lower frequency to a higher one.")
    return low, high


def parse_width(width: str | float) -> float:
    """From text such as 200kHz, or from a number in Hz."""
    if isinstance(width, str):
        match = re.fullmatch(_FREQUENCY, width.strip().lower())
        # A bare 200 is as likely to be kHz as a bare 20 is to be MHz.
        if not match or not (match[2] or float(match[1]) >= _SMALLEST_BARE_HZ):
            raise ConfigError(
                f"Cannot read the width {width!r}. Give its unit, as in --channel-width 200kHz."
            )
        width = _hertz(match[1], match[2] or "h")
    if not width > 0:
        raise ConfigError("--channel-width must be above 0.")
    return width


def frequencies_of(labels: Sequence[str], title: str, any_unit: bool) -> np.ndarray | None:
    """In Hz, if every label is another frequency, and its unit is clear from it, the title or its size.

    With `any_unit`, bare numbers are read as --band reads them.
    """
    titled = re.search(r"(?<![a-z])[kmg]?hz", title.lower())
    hertz = []
    for label in labels:
        if not (match := re.fullmatch(_FREQUENCY, label.lower().replace(",", "."))):
            return None
        number = float(match[1])
        unit = match[2] or (titled and titled[0]) or ("h" if number >= 1e7 else None)
        if not unit and not (any_unit and number >= _SMALLEST_BARE_MHZ):
            return None
        hertz.append(_hertz(match[1], unit or ("h" if number >= _SMALLEST_BARE_HZ else "m")))
    return np.array(hertz) if len(set(hertz)) == len(hertz) else None


def megahertz(*frequencies: float) -> str:
    """One frequency, or a range."""
    return " to ".join(f"{hertz / 1e6:.6f}".rstrip("0").rstrip(".") for hertz in frequencies) + " MHz"


def _hertz(number: str, unit: str) -> float:
    return round(float(number) * _UNITS[unit[0]], 3)
