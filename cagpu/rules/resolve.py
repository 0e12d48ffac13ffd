"""Find the rule that some text, a number or a file stands for."""

import os
import re
import reprlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.rules import golly, notations
from cagpu.rules.notations import history, larger_than_life, named, parameters
from cagpu.rules.rule import Rule

RuleLike = Rule | str | int | os.PathLike[str]
_SUFFIX = re.compile(r"(?:noise|async|order)=[^,]*", re.IGNORECASE)
_FILE = re.compile(
    rf"(?P<path>.+\.(?:rule|table|tree|npz))(?P<suffixes>(?:,{_SUFFIX.pattern})*)", re.IGNORECASE
)
_MOST_CHARACTERS = 10_000
_quote = reprlib.Repr()
_quote.maxstring = 120


def rule(spec: RuleLike) -> Rule:
    """Get a rule from its notation, its name, its elementary number or its Golly file.

    Parameters
    ----------
    spec : str, int, path or Rule
        A notation such as "B3/S23", a name such as "life" or "cyclic,states=8", a number from 0 to
        255, the path of a .rule, .table or .tree file, or that of a .npz from `write_rule`. Text
        may end in suffixes: ",noise=0.01", ",async=0.5" or ",order=2". A Rule is returned as it is.

    Returns
    -------
    Rule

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
            + (" For a step function, write Rule.from_step(function)." if callable(spec) else "")
        )
    if not 0 <= int(spec) <= 255:
        raise ValueError(
            f"Elementary rules run from 0 to 255, not {spec}. For others write "
            f"'rule={spec},k=2,r=2'."
        )
    return rule_named(f"W{spec}")


def rule_in(folder: Path | None, text: str) -> Rule:
    """Read a notation, a name or a file's path. Files are looked for in `folder`, if given."""
    file = _FILE.fullmatch(text)
    if not file:
        return rule_named(text, beside=[folder] if folder else [])
    suffixes = file["suffixes"].split(",")[1:]
    return _apply_suffixes(_from_file(Path(folder or "", file["path"])), suffixes)


def rule_named(text: str, beside: Sequence[Path] = ()) -> Rule:
    """Read a notation or a name, which is never a path.

    A Golly file of that name in one of the folders `beside` comes before a built-in name.
    """
    try:
        base, suffixes = _split_suffixes(text.strip())
        return _apply_suffixes(_from_text(base, beside), suffixes)
    except ValueError as error:
        raise ValueError(
            f"Cannot read the rule {_quote.repr(text)}: {str(error).rstrip('.')}."
        ) from None


def with_inputs(found: Rule, inputs: Mapping[str, Any]) -> Rule:
    """A named model with those of a run's inputs that are numbers written into its name."""
    if not found.update.graph or not found.notation or not inputs:
        return found
    head, *items = found.notation.split(",")
    for place, item in enumerate(items):
        name = item.partition("=")[0]
        if name in found.inputs and name in inputs and not np.ndim(inputs[name]):
            items[place] = f"{name}={float(inputs[name])}"
    return rule_named(",".join([head, *items]))


def _split_suffixes(text: str) -> tuple[str, list[str]]:
    """Split "cyclic,states=8,noise=0.1" into "cyclic,states=8" and ["noise=0.1"]."""
    if "=" not in text:
        return text, []
    head, *items = text.split(",")
    items = [_without_spaces(item) for item in items]
    suffixes = []
    while items and _SUFFIX.fullmatch(items[-1]):
        suffixes.append(items.pop())
    return ",".join([head.strip(), *items]), suffixes[::-1]


def _apply_suffixes(base: Rule, suffixes: list[str]) -> Rule:
    result = base
    for suffix in map(str.lower, suffixes):
        key = suffix.partition("=")[0]
        value = parameters.read([suffix], defaults={key: 0.0})[key]
        if key == "noise":
            result = result.with_noise(value)
        elif key == "async":
            result = result.asynchronous(value)
        elif value == 2:
            result = result.second_order()
        elif value == -2:
            result = result.second_order().inverse()
        else:
            raise ValueError("order is 2, or -2 for the inverse")
    return result


def _from_text(text: str, beside: Sequence[Path]) -> Rule:
    """Read a notation or a name that has no suffixes after commas."""
    stem = text[: -len(history.SUFFIX)]
    ending = text[-len(history.SUFFIX) :]
    if not stem or ending.title() != history.SUFFIX:
        return _from_notation(text) or _from_name(text, beside)
    base = _from_notation(stem) or _built_in(stem)
    # A user's own LifeHistory.rule comes first, as for any other name.
    if not base or golly.find(text, golly.chosen_folders(beside)):
        return _from_name(text, beside)
    base_name = "Life" if stem.lower() == "life" else str(base)
    update = history.with_history(base.update)
    return Rule(update, name=base_name + history.SUFFIX, colours=history.COLOURS)


@lru_cache(maxsize=1024)
def _from_notation(text: str) -> Rule | None:
    """The rule that a notation gives. No file can change it, so it is cached."""
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"it is longer than {_MOST_CHARACTERS:,} characters")
    if ":" in text:
        raise ValueError("a topology belongs to a pattern; here, give a grid and its boundary")
    text = _without_spaces(text)
    update = notations.parse(text)
    if not update:
        return None
    # Some rules can be read but not spelled, and those print as they were written.
    name = text.upper() if larger_than_life.has_form(text.lower()) else text
    return Rule(update, name)


def _from_name(name: str, beside: Sequence[Path]) -> Rule:
    """Look for a name among the user's files, the built-in names and an installed Golly's files.

    Golly's come last, so that installing it changes no result.
    """
    own_file = golly.find(name, golly.chosen_folders(beside))
    if own_file:
        return _from_file(own_file)
    built_in = _built_in(name)
    if built_in:
        return built_in
    installed_file = golly.find(name, golly.installed_folders())
    if installed_file:
        return _from_file(installed_file)
    raise ValueError(_why_unknown(name.lower()))


def _why_unknown(name: str) -> str:
    import difflib

    if name.endswith(("super", "investigator")):
        return "Golly's Super and Investigator rules are not supported; History is"
    known = [*named.NOTATIONS, *named.MODELS]
    similar = difflib.get_close_matches(name[:40], known, n=1, cutoff=0.75)
    hint = f" (did you mean {similar[0]!r}?)" if similar else ""
    return (
        f"it is no notation (such as B3/S23 or W110) and no built-in name{hint}, and no .rule file "
        "of that name lies beside the pattern, in a folder of GOLLY_RULES or among an installed "
        "Golly's rules"
    )


@lru_cache(maxsize=256)
def _built_in(name: str) -> Rule | None:
    notation = named.notation_for(name)
    if notation:
        return rule_named(notation)
    model = named.build_model(name.lower())
    if not model:
        return None
    update, full_name = model
    return Rule(update, full_name)


def _from_file(path: Path) -> Rule:
    if path.suffix.lower() == ".npz":
        from cagpu.rules.saved import read_rule  # whose zip library is slow to import

        return read_rule(path)
    update, colours = golly.read(path)
    return Rule(update, path.stem, colours=colours)


def _without_spaces(text: str) -> str:
    return "".join(text.split())
