"""Rules inside stored files: by notation where that says all, or else table by table.

`_SCHEMA` fixes the words in a file, so classes and attributes can be renamed freely. Sweeps hash
the same description, so no stored word, and no order of fields, may ever change.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cagpu.rules import graph, lookups, notations
from cagpu.rules.neighbourhoods import WideNeighbourhood
from cagpu.rules.rule import Rule
from cagpu.rules.update import Chance, Distribution, Update

# For each stored kind: its class, and the attribute that holds each stored field.
_SCHEMA: dict[str, tuple[type, dict[str, str]]] = {
    "Rule": (
        Rule,
        {"_update": "update", "_name": "name", "_offsets": "_offsets", "colours": "colours"},
    ),
    "Update": (
        Update,
        {
            "ndim": "ndim",
            "states": "states",
            "lookup": "lookup",
            "odds": "distribution",
            "order": "order",
            "chances": "chances",
            "after": "output_table",
        },
    ),
    "Odds": (Distribution, {"outcomes": "outcomes", "last": "thresholds"}),
    "Chance": (Chance, {"kind": "kind", "last": "threshold", "purpose": "purpose"}),
    "Sums": (lookups.Sums, {"kernel": "neighbourhood", "values": "values", "table": "table"}),
    "Matches": (lookups.Matches, {"kernel": "neighbourhood", "wanted": "wanted", "table": "table"}),
    "Stage": (lookups.Stage, {"kernel": "neighbourhood", "table": "table"}),
    "Tree": (lookups.Tree, {"stages": "stages", "values": "values"}),
    "Blocks": (lookups.Blocks, {"table": "table"}),
    "Part": (lookups.Part, {"kernel": "neighbourhood", "values": "values"}),
    "Labels": (
        lookups.Labels,
        {"parts": "parts", "table": "table", "unknown": "unknown", "beyond": "fallback"},
    ),
    "Rates": (
        lookups.Rates,
        {"kernel": "neighbourhood", "classes": "classes", "tables": "tables", "purpose": "purpose"},
    ),
    "Step": (graph.Graph, {word: word for word in graph.ATTRIBUTES}),
}
_KIND_OF_CLASS = {cls: kind for kind, (cls, _) in _SCHEMA.items()}


def describe(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Turn rules, alone or in tuples, into JSON values, and add their tables to `arrays`."""
    if isinstance(value, Rule) and not value.colours:
        notation = notations.spell(value.update)
        if notation:
            return {"notation": notation}
    if isinstance(value, np.ndarray):
        array_name = f"table{len(arrays)}"
        arrays[array_name] = value
        return {"array": array_name}
    if isinstance(value, tuple | WideNeighbourhood):
        return [describe(each, arrays) for each in value]
    if type(value) in _KIND_OF_CLASS:
        kind = _KIND_OF_CLASS[type(value)]
        _, attributes = _SCHEMA[kind]
        fields = {word: describe(getattr(value, name), arrays) for word, name in attributes.items()}
        return {"class": kind, "fields": fields}
    return value.item() if isinstance(value, np.generic) else value


def restore(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Undo `describe`."""
    if isinstance(value, list):
        return tuple(restore(each, arrays) for each in value)
    if not isinstance(value, dict):
        return value
    if "notation" in value:
        update = notations.parse(value["notation"])
        if not update:
            raise ValueError(f"{value['notation']!r:.60} is no rule")
        return Rule(update)
    if "array" in value:
        return arrays[value["array"]]
    cls, attributes = _SCHEMA[value["class"]]
    fields = {name: restore(value["fields"][word], arrays) for word, name in attributes.items()}
    return cls(**fields)
