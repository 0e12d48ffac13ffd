"""Turn a list of transitions, of which the first match wins, into a decision tree.

The tree reads one cell at each level, the centre first. A node is the set of transitions that can
still win after the cells read so far. Reading a cell strikes out those that refuse its state, and
at a leaf only the winner is left. Paths that leave the same set share their node, so the tree is
an ordered decision diagram, and far smaller than a table of all patterns.
"""

from typing import NamedTuple

import numpy as np

States = frozenset[int]
TransitionSet = int
"""A set of transitions, with bit `i` for transition `i`. The lowest bit has priority."""
Prefix = tuple[int, ...]
"""The states of the cells that have been read so far."""

# Bytes of nodes in one level. Golly's largest table needs a few hundredths of this.
_MOST_BYTES = 256 << 20
_MOST_ENTRIES = 1 << 23


class Transition(NamedTuple):
    """For each cell the states that it may have, the centre first; and the centre's next state."""

    cells: tuple[States, ...]
    result: int


def decision_levels(
    transitions: list[Transition], states: int, *, permutable: bool
) -> list[np.ndarray]:
    """Build the decision tree, as a table of shape `(nodes, states)` for each cell.

    Start with `node = 0` and set `node = level[node, state]` for each cell in turn. What the last
    level gives is the result of the first transition that matches. Some transition must match.

    `permutable` promises that the order of the neighbours never matters, which saves most nodes.
    """
    transitions = list(dict.fromkeys(transitions))  # a repeat can never win
    all_transitions = (1 << len(transitions)) - 1
    cell_count = len(transitions[0].cells)
    accepting = [_accepting_each_state(transitions, cell, states) for cell in range(cell_count)]
    most_nodes = min(8 * _MOST_BYTES // len(transitions), _MOST_ENTRIES // states)

    levels = []
    nodes: dict[TransitionSet, Prefix] = {all_transitions: ()}
    for cell in range(cell_count):
        catch_alls = _accepting_any_states(accepting[cell + 1 :], all_transitions)
        level, nodes = _read_cell(
            nodes, accepting[cell], catch_alls, permutable=permutable, most_nodes=most_nodes
        )
        levels.append(level)

    # With all cells read, every transition is a catch-all, so a node holds only its first.
    winners = [transitions[leaf.bit_length() - 1] for leaf in nodes]
    return _merge_equivalent_nodes(levels, np.array([winner.result for winner in winners]))


def _accepting_each_state(
    transitions: list[Transition], cell: int, states: int
) -> list[TransitionSet]:
    """For each state, the transitions that allow it in one cell."""
    # Transitions are many but their sets of states are few, so each set is examined once.
    state_sets = [transition.cells[cell] for transition in transitions]
    number_of_set = {state_set: i for i, state_set in enumerate(dict.fromkeys(state_sets))}
    set_numbers = np.array([number_of_set[state_set] for state_set in state_sets])
    accepting = []
    for state in range(states):
        has_state = np.array([state in state_set for state_set in number_of_set])
        bits = np.packbits(has_state[set_numbers], bitorder="little")
        accepting.append(int.from_bytes(bits.tobytes(), "little"))
    return accepting


def _accepting_any_states(
    accepting: list[list[TransitionSet]], transitions: TransitionSet
) -> TransitionSet:
    """Those of the transitions that are in `accepting[cell][state]` for every cell and state."""
    for by_state in accepting:
        for accepted in by_state:
            transitions &= accepted
    return transitions


def _read_cell(
    nodes: dict[TransitionSet, Prefix],
    accepting: list[TransitionSet],
    catch_alls: TransitionSet,
    *,
    permutable: bool,
    most_nodes: int,
) -> tuple[np.ndarray, dict[TransitionSet, Prefix]]:
    """Grow the tree by one level. Return its table `[node, state]`, and the children.

    Nodes and children are numbered in the order of their dicts, and each has one prefix that
    leads to it. `catch_alls` are the transitions that match whatever the later cells hold.
    """
    # States that the same transitions accept lead to the same child, so the lowest stands for all.
    stand_ins = [accepting.index(accepted) for accepted in accepting]
    distinct_states, column_of_state = np.unique(stand_ins, return_inverse=True)

    children: dict[TransitionSet, Prefix] = {}
    number_of_child: dict[TransitionSet, int] = {}
    number_after: dict[Prefix, int] = {}
    rows = []
    for node, prefix in nodes.items():
        row = []
        for state in distinct_states.tolist():
            longer = (*prefix, state)
            if permutable:  # all orders of the same neighbours then share a child
                longer = (longer[0], *sorted(longer[1:]))
            if longer not in number_after:
                child = _up_to_first(node & accepting[state], catch_alls)
                children.setdefault(child, longer)
                number_after[longer] = number_of_child.setdefault(child, len(number_of_child))
            row.append(number_after[longer])
        rows.append(row)
        if len(children) > most_nodes:
            raise ValueError("@TABLE is too intricate to become a decision tree of sensible size")
    return np.array(rows)[:, column_of_state], children


def _up_to_first(candidates: TransitionSet, catch_alls: TransitionSet) -> TransitionSet:
    """Drop the candidates that come after a catch-all, since they can never win."""
    sure_to_match = candidates & catch_alls
    # All bits up to the lowest one that is set, or every bit if none is.
    not_after_first = sure_to_match ^ (sure_to_match - 1)
    return candidates & not_after_first


def _merge_equivalent_nodes(levels: list[np.ndarray], results: np.ndarray) -> list[np.ndarray]:
    """Put the leaves' results in the last level, and join nodes with equal rows from there up."""
    merged = []
    new_numbers = results
    for level in reversed(levels):
        distinct_rows, row_of_node = np.unique(new_numbers[level], axis=0, return_inverse=True)
        merged.append(distinct_rows)
        new_numbers = row_of_node.ravel()
    return merged[::-1]
