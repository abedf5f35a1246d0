"""What `--channels` means: names, numbers and ranges of numbers."""

import re
from collections.abc import Sequence

from jaxdsa.errors import ConfigError, unknown


def pick(wanted: Sequence[str] | None, names: Sequence[str]) -> list[int]:
    """Positions in `names`, in the order asked for."""
    if wanted is None:
        return list(range(len(names)))
    by_name = {name.casefold(): position for position, name in reversed(list(enumerate(names)))}
    positions = {position: position for position in range(len(names))}
    numbered = _numbering(names) or positions
    picked = []
    for word in wanted:
        if word.casefold() in by_name:
            picked.append(by_name[word.casefold()])
        elif match := re.fullmatch(r"(\d{1,12})(?:\s*-\s*(\d{1,12}))?", word):
            first, last = int(match[1]), int(match[2] or match[1])
            # Frequencies leave the small numbers free to count channels with.
            by_number = positions if last < len(names) and min(numbered) > max(len(names), 200) else numbered
            if first > last or first not in by_number or last not in by_number:
                raise ConfigError(
                    f"There is no channel {word}: the numbers go from {min(by_number)} to {max(by_number)}."
                )
            picked += [by_number[number] for number in sorted(by_number) if first <= number <= last]
        else:
            raise unknown("channel", word, names[:50])
    if len(set(picked)) < len(picked):
        raise ConfigError("--channels names a channel twice.")
    return picked


def _numbering(names: Sequence[str]) -> dict[int, int] | None:
    """With a header of ch1, ch2, … the number 1 is ch1. Otherwise channels count from 0."""
    matches = [re.fullmatch(r"\D*(\d{1,12})\D*", name) for name in names]
    numbered = {int(match[1]): position for position, match in enumerate(matches) if match}
    return numbered if len(numbered) == len(names) else None
