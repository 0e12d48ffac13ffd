"""Digests that tell one sweep's arguments from another's."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from cagpu.measures.named import Measure, version_of
from cagpu.rules.rule import Rule
from cagpu.rules.storing import describe

UNVERSIONED = {"version": "0"}


def digest(value: Any) -> str:
    """Hash JSON values."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def of_rule(spec: Rule | str) -> str:
    """A rule's notation, or the digest of its tables."""
    if isinstance(spec, str):
        return spec
    tables: dict[str, np.ndarray] = {}
    update, graph = spec.update, spec.update.graph
    if graph:  # moving the function within its file changes nothing
        update = replace(update, lookup=graph.replace(lines=(), fixed=()))
    description = describe(update, tables)
    arrays = [
        of_array(each) if graph else _of_bytes(each.astype("<i8")) for each in tables.values()
    ]
    return digest([description, arrays])


def of_measure(measure: Measure) -> Any:
    """A built-in measure's name, or a function's version. What a function does is tested apart."""
    if isinstance(measure, str):
        return measure
    version = version_of(measure)
    return UNVERSIONED if version is None else {"version": version}


def of_array(array: np.ndarray) -> str:
    """The digest of an array's type, shape and values."""
    return digest([array.dtype.name, array.shape, _of_bytes(array)])


def _of_bytes(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()
