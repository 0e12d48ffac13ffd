"""Find the rule that some text, a number or a file stands for."""

import difflib
import os
import re
import reprlib
from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral
from pathlib import Path

from cagpu.rules import golly, notations
from cagpu.rules.notations import history, larger_than_life, named, parameters
from cagpu.rules.rule import Rule

RuleLike = Rule | str | int | os.PathLike[str]
_MODIFIER = re.compile(r",(noise|async|order)=([^,]*)$", re.IGNORECASE)
_FILE = re.compile(r"(.+\.(?:rule|table|tree))((?:,(?:noise|async|order)=[^,]*)*)", re.IGNORECASE)
_LONGEST = 10_000
_quote = reprlib.Repr()
_quote.maxstring = 120


def rule(spec: RuleLike) -> Rule:
    """Get a rule from its notation, its name, its elementary number or its Golly file.

    Examples
    --------
    >>> rule("life"), rule(110), rule("B2/S345/C4")
    (rule('B3/S23'), rule('W110'), rule('345/2/4'))
    """
    if isinstance(spec, Rule):
        return spec
    if isinstance(spec, str):
        return rule_in(None, spec)
    if isinstance(spec, os.PathLike):
        return _from_file(Path(spec))
    if not isinstance(spec, Integral) or isinstance(spec, bool):
        raise TypeError(
            f"{_quote.repr(spec)} is not a rule. Give a notation such as 'B3/S23', a name, a "
            "number from 0 to 255, a path or a Rule."
        )
    if not 0 <= int(spec) <= 255:
        raise ValueError(
            f"Elementary rules run from 0 to 255, not {spec}. For others write "
            f"'rule={spec},k=2,r=2'."
        )
    return rule_named(f"W{spec}")


def rule_in(folder: Path | None, text: str) -> Rule:
    """Read a notation, a name or a file's path. Files are looked for in `folder`, if given."""
    if not (match := _FILE.fullmatch(text)):
        return rule_named(text, [folder] if folder else [])
    return _with_suffixes(_from_file(Path(folder or "", match[1])), match[2].split(",")[1:])


def rule_named(text: str, beside: Sequence[Path] = ()) -> Rule:
    """Read a notation or a name, which is never a path. Files `beside` come before other names."""
    try:
        return (_modified if "=" in text else _unmodified)(text.strip(), beside)
    except ValueError as error:
        raise ValueError(
            f"Cannot read the rule {_quote.repr(text)}: {str(error).rstrip('.')}."
        ) from None


@lru_cache(maxsize=1024)
def _written(text: str) -> Rule | None:
    """The rule that a plain notation gives, which no file can change."""
    if len(text) > _LONGEST:
        raise ValueError(f"it is longer than {_LONGEST:,} characters")
    if ":" in text:
        raise ValueError("a topology belongs to a pattern; here, give a grid and its boundary")
    text = "".join(text.split())
    update = notations.parse(text)
    # The text names the rule where no notation spells it.
    name = text.upper() if larger_than_life.has_form(text.lower()) else text
    return Rule(update, name) if update else None


def _unmodified(text: str, beside: Sequence[Path]) -> Rule:
    plain, suffix = text[: -len(history.SUFFIX)], text[-len(history.SUFFIX) :]
    if suffix.title() != history.SUFFIX or not plain:
        return _written(text) or _by_name(text, beside)
    base = _written(plain) or _built_in(plain)
    if not base or golly.find(text, golly.chosen_folders(beside)):
        return _by_name(text, beside)
    name = "Life" if plain.lower() == "life" else str(base)
    return Rule(history.with_history(base.update), name + history.SUFFIX, colours=history.COLOURS)


def _modified(text: str, beside: Sequence[Path]) -> Rule:
    head, *items = text.split(",")
    items = ["".join(item.split()) for item in items]
    modifiers = []
    while items and _MODIFIER.match(f",{items[-1]}"):
        modifiers.append(items.pop())
    text = ",".join([head.strip(), *items])
    return _with_suffixes(_unmodified(text, beside), modifiers[::-1])


def _with_suffixes(found: Rule, suffixes: list[str]) -> Rule:
    for modifier in map(str.lower, suffixes):
        key = modifier.partition("=")[0]
        value = parameters.read([modifier], {key: 0.0})[key]
        if key != "order":
            found = found.with_noise(value) if key == "noise" else found.asynchronous(value)
        elif value in (2, -2):
            found = found.second_order() if value == 2 else found.second_order().inverse()
        else:
            raise ValueError("order is 2, or -2 for the inverse")
    return found


def _by_name(name: str, beside: Sequence[Path]) -> Rule:
    """Built-in names come before an installed Golly's, so installing it changes no result."""
    if path := golly.find(name, golly.chosen_folders(beside)):
        return _from_file(path)
    if found := _built_in(name):
        return found
    if path := golly.find(name, golly.installed_folders()):
        return _from_file(path)
    if name.lower().endswith(("super", "investigator")):
        raise ValueError("Golly's Super and Investigator rules are not supported; History is")
    close = difflib.get_close_matches(name.lower()[:40], [*named.NOTATIONS, *named.MODELS], 1, 0.75)
    raise ValueError(
        "it is no notation (such as B3/S23 or W110) and no built-in name"
        + (f" (did you mean {close[0]!r}?)" if close else "")
        + ", and no .rule file of that name lies beside the pattern, in a folder of GOLLY_RULES or "
        "among an installed Golly's rules"
    )


@lru_cache(maxsize=256)
def _built_in(name: str) -> Rule | None:
    if notation := named.notation_for(name):
        return rule_named(notation)
    model = named.model(name.lower())
    return Rule(*model) if model else None


def _from_file(path: Path) -> Rule:
    update, colours = golly.read(path)
    return Rule(update, path.stem, colours=colours)
