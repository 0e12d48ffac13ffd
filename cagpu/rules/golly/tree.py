"""The @TREE section of a Golly rule file.

After the settings, each line is a node: its depth, and a child for each state. A child is the
number of an earlier node of one depth less, or at depth 1 the result. The last node is the root.
"""

import numpy as np

from cagpu.files import Line, LineError
from cagpu.rules.simplify import by_tree
from cagpu.rules.update import MOST_STATES, Update

# By the number of neighbours, the cells in the order in which a tree reads them.
_CELLS = {
    4: [(-1, 0), (0, -1), (0, 1), (1, 0), (0, 0)],
    8: [(-1, -1), (-1, 1), (1, -1), (1, 1), (-1, 0), (0, -1), (0, 1), (1, 0), (0, 0)],
}
_KEYS = ("num_states", "num_neighbors", "num_nodes")


def read_tree(lines: list[Line]) -> Update:
    """Read the settings and the nodes."""
    settings = _read_settings([line for line in lines if "=" in line.text])
    nodes = [line for line in lines if "=" not in line.text]
    states, neighbours, node_count = (settings.get(key, 0) for key in _KEYS)
    if not 2 <= states <= MOST_STATES or neighbours not in _CELLS:
        raise ValueError(
            f"@TREE needs num_states from 2 to {MOST_STATES}, and num_neighbors 4 or 8"
        )
    if node_count != len(nodes) or not nodes:
        raise ValueError(f"@TREE has num_nodes={node_count}, but {len(nodes)} nodes")
    cells = _CELLS[neighbours]
    return by_tree(2, cells, _read_levels(nodes, states, root_depth=len(cells)))


def _read_settings(lines: list[Line]) -> dict[str, int]:
    settings = {}
    for line in lines:
        key, _, value = (part.strip() for part in line.text.lower().partition("="))
        if key not in _KEYS or not value.isdecimal():
            raise LineError(line, f"expected one of {', '.join(_KEYS)}, with a whole number")
        settings[key] = int(value)
    return settings


def _read_levels(nodes: list[Line], states: int, root_depth: int) -> list[np.ndarray]:
    """Sort the nodes into a table of shape `(nodes, states)` for each depth, the root's first."""
    rows_at: dict[int, list[list[int]]] = {depth: [] for depth in range(1, root_depth + 1)}
    # The file numbers its nodes straight through, but a level numbers its own rows from 0.
    depth_of: list[int] = []
    row_of: list[int] = []
    for earlier_nodes, line in enumerate(nodes):
        words = line.text.split()
        if len(words) != states + 1 or not "".join(words).isdecimal():
            raise LineError(line, f"a node is a depth and {states} children, all whole numbers")
        depth, *children = map(int, words)
        child_limit = states if depth == 1 else earlier_nodes
        if depth not in rows_at or max(children) >= child_limit:
            raise LineError(line, "its depth or one of its children is out of range")
        if depth > 1:
            if any(depth_of[child] != depth - 1 for child in children):
                raise LineError(line, f"its children must have depth {depth - 1}")
            children = [row_of[child] for child in children]
        depth_of.append(depth)
        row_of.append(len(rows_at[depth]))
        rows_at[depth].append(children)
    if depth_of[-1] != root_depth:
        raise LineError(nodes[-1], f"the last node is the root, and must have depth {root_depth}")
    del rows_at[root_depth][:-1]  # nothing leads to other nodes of the root's depth
    return [np.array(rows) for rows in reversed(rows_at.values())]
