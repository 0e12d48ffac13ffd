"""A file that holds one rule of any kind, with its tables."""

from pathlib import Path

import numpy as np

from cagpu.archives import read_archive, write_archive
from cagpu.files import PathLike
from cagpu.rules import storing
from cagpu.rules.rule import Rule

SUFFIX = ".npz"
_KIND = "rule"
# It follows that of checkpoints, since both hold a rule as `storing` describes it.
_VERSION = 2


def write_rule(path: PathLike, rule: Rule) -> None:
    """Save a rule, even one without a notation, for `cagpu.rule` and `cagpu run --rule` to read.

    Parameters
    ----------
    path : path
        It ends in .npz. The file holds tables and no code.
    rule : Rule
        Such as the `rule` or `stochastic_rule` that `identify` found.
    """
    require_rule_name(Path(path))
    if not isinstance(rule, Rule):
        raise TypeError(f"rule is {rule!r:.60}; give a Rule, such as cagpu.rule makes.")
    arrays: dict[str, np.ndarray] = {}
    description = storing.describe(rule, arrays)
    write_archive(path, _KIND, _VERSION, description, arrays.items())


def require_rule_name(path: Path) -> None:
    """Refuse a name that would not be read back as a rule's file."""
    if path.suffix.lower() != SUFFIX:
        raise ValueError(f"{path}: end the name of a saved rule in {SUFFIX}.")


def read_rule(path: Path) -> Rule:
    """Read what `write_rule` wrote."""
    with read_archive(path, _KIND, _VERSION) as (description, arrays):
        rule = storing.restore(description, arrays)
        if not isinstance(rule, Rule):
            raise ValueError("it holds no rule")
    return rule
