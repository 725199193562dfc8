"""Refuse a setting that another one switches off wherever it applies."""

from collections.abc import Mapping, Sequence

from simtune.sweep.cells import Cell
from simtune.sweep.reader import OVERRIDE
from simtune.sweep.tree import Node, Place


def check_switches(switches: Mapping[str, str], cells: Sequence[Cell]) -> None:
    """`switches` gives, for a key, the key that must not be false if the first is to count."""
    for key, switch in switches.items():
        ignored: dict[Place, tuple[Node, Node]] = {}
        used: set[Place] = set()
        for cell in cells:
            node, state = cell.config.get(key), cell.config.get(switch)
            for leaf in node.leaves() if node else ():
                if state is None or state.value is not False or state.place.origin == OVERRIDE:
                    used.add(leaf.place)
                elif leaf.value:  # a weight of 0 asks for nothing
                    ignored[leaf.place] = leaf, state
        for place, (leaf, state) in ignored.items():
            if place not in used:
                raise leaf.error(
                    f"this would be ignored, since {switch} is false wherever it applies "
                    f"({state.place.origin}); remove one of the two"
                )
