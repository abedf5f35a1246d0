"""Frequencies as people type and read them."""

import re

from jaxdsa.errors import ConfigError

_FREQUENCY = r"(\d+(?:\.\d*)?(?:e\+?\d{1,2})?)\s*(ghz|mhz|khz|hz|g|m|k)?"
_UNITS = {"g": 1e9, "m": 1e6, "k": 1e3, "h": 1.0}
_SMALLEST_BARE_HZ = 100_000  # as MHz, that is above any receiver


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


def megahertz(*frequencies: float) -> str:
    """One frequency, or a range."""
    return " to ".join(f"{hertz / 1e6:.6f}".rstrip("0").rstrip(".") for hertz in frequencies) + " MHz"


def _hertz(number: str, unit: str) -> float:
    return round(float(number) * _UNITS[unit[0]], 3)
