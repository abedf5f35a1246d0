"""A setting that holds keyword arguments for other people's code."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from jaxdsa.errors import ConfigError


class Options(Mapping):
    """Plain data that can be hashed and stored, under names that keep their letter case."""

    def __init__(self, values: Any = None) -> None:
        values = {} if values is None else values
        if not isinstance(values, Mapping) or not all(str(name).isidentifier() for name in values):
            raise ConfigError(
                f"options cannot be {values!r:.80}: it must be a mapping such as {{N: 3, local_ratio: 0.5}}, "
                "with a space after each colon. Put it in quotes on the command line."
            )
        try:
            self.text = json.dumps(dict(values), sort_keys=True, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"options may hold only numbers, text, lists and mappings: {error}.") from None

    def __getitem__(self, name: str) -> Any:
        return json.loads(self.text)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(json.loads(self.text))

    def __len__(self) -> int:
        return len(json.loads(self.text))

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text
