"""Lists of parameters, such as k=3,r=1."""

from collections.abc import Mapping
from typing import Any


def normalise(name: str) -> str:
    """A name without its letter case, punctuation and spaces."""
    return "".join(filter(str.isalnum, name.lower().replace("&", "and")))


def read(items: list[str], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Read `key=value` items over their defaults, whose types they take."""
    given: dict[str, Any] = {}
    key_for = {name.lower(): name for name in defaults}
    for item in items:
        key, _, value = item.replace("neighborhood", "neighbourhood").partition("=")
        key = key_for.get(key, key)
        if key not in defaults or key in given:
            known = ", ".join(f"{name}={default}" for name, default in defaults.items()) or "none"
            raise ValueError(f"{item!r} is unknown or repeated; its parameters are {known}")
        kind = type(defaults[key])
        try:
            given[key] = normalise(value) if kind is str else kind(value)
        except ValueError:
            wanted = "a whole number" if kind is int else "a number"
            raise ValueError(f"{key} must be {wanted}, not {value!r}") from None
    return {**defaults, **given}
