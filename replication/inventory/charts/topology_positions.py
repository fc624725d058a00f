"""Layered graph drawing, second phase: the y coordinates of nodes and edge segments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import ceil, floor
from statistics import fmean

from replication.inventory.charts.topology_geometry import (
    ARROWHEAD_LENGTH,
    CARD_HEIGHT,
    CORNER_RADIUS,
    GRID_STEP,
    LABEL_HEIGHT,
    OPPOSITE_EDGE_OFFSET,
)

# Indexes into `LayerNode.sides`, `EdgeSegment.nodes` and `EdgeSegment.ports`.
LEFT = 0
RIGHT = 1

# The grid step of each iteration. The last two align the cards in rows.
_ITERATION_GRID_STEPS = [1] * 6 + [GRID_STEP] * 2
_MAX_STRAIGHTENING_ITERATIONS = 7
_MIN_SPACING = 8
# Dummy nodes attract their neighbours more strongly than cards do, which keeps long edges straight.
_DUMMY_NODE_WEIGHT = 20


@dataclass(eq=False)
class LayerNode:
    """A card, or a dummy node where an edge passes through a layer."""

    is_card: bool
    # The segments attached to its left and right sides.
    sides: tuple[list[EdgeSegment], list[EdgeSegment]] = field(default_factory=lambda: ([], []))
    y: float = 0
    half_height: int = 0
    # Space for a self-loop.
    top_margin: int = 0

    @property
    def top(self) -> float:
        return self.y - self.half_height - self.top_margin

    @property
    def bottom(self) -> float:
        return self.y + self.half_height


@dataclass(eq=False)
class EdgeSegment:
    """The part of an arrow between two adjacent layers."""

    nodes: tuple[LayerNode, LayerNode]
    # The distance from the center line that it shares with the opposite arrow, or 0 if there is none.
    offset: int
    has_label: bool
    # The y coordinates at which it attaches to `nodes`, and at which it crosses the column of labels.
    ports: list[int] = field(default_factory=lambda: [0, 0])
    middle_y: int = 0


def assign_y_coordinates(layers: list[list[LayerNode]], segments_by_gap: list[list[EdgeSegment]]) -> None:
    """Set the coordinates of the nodes and segments in place."""
    _position_nodes(layers)
    for iteration in range(_MAX_STRAIGHTENING_ITERATIONS + 1):
        for segments in segments_by_gap:
            _position_ports(segments)
            _position_middles(segments)
        if iteration == _MAX_STRAIGHTENING_ITERATIONS or not _straighten_long_edges(layers):
            break


def _position_nodes(layers: list[list[LayerNode]]) -> None:
    """Move each node towards the weighted mean of its neighbours."""
    for layer in layers:
        for node in layer:
            node.half_height = _get_half_height(node)
    # From the middle outwards, so that the outer layers align with the middle layer's final position.
    layer_order = sorted(range(len(layers)), key=lambda index: abs(index - len(layers) // 2))
    for grid_step in _ITERATION_GRID_STEPS:
        for layer in (layers[index] for index in layer_order):
            targets = [_get_barycenter(node) for node in layer]
            min_distances = [_get_min_distance(upper, lower) for upper, lower in pairwise(layer)]
            for node, y in zip(layer, _separate_positions(targets, min_distances), strict=True):
                node.y = _snap_to_grid(y, grid_step)


def _get_half_height(node: LayerNode) -> int:
    if not node.is_card:
        return LABEL_HEIGHT // 2 + abs(node.sides[LEFT][0].offset)
    max_port_count = max(map(len, node.sides))
    return max(CARD_HEIGHT // 2, (max_port_count - 1) * ARROWHEAD_LENGTH // 2 + CORNER_RADIUS)


def _get_barycenter(node: LayerNode) -> float:
    neighbours = list(dict.fromkeys(segment.nodes[side] for side in (LEFT, RIGHT) for segment in node.sides[side]))
    if not neighbours:
        return 0
    weights = [1 if node.is_card and neighbour.is_card else _DUMMY_NODE_WEIGHT for neighbour in neighbours]
    return fmean([neighbour.y for neighbour in neighbours], weights)


def _get_min_distance(upper: LayerNode, lower: LayerNode) -> int:
    distance = upper.half_height + lower.half_height + lower.top_margin + 2 * _MIN_SPACING
    return ceil(distance / GRID_STEP) * GRID_STEP


def _straighten_long_edges(layers: list[list[LayerNode]]) -> bool:
    """Move each dummy node after its segments, where labels displaced them. Return whether any node moved."""
    has_moved = False
    for layer in layers:
        for index, node in enumerate(layer):
            if node.is_card:
                continue
            displacement = max((side[0].middle_y - side[0].offset - node.y for side in node.sides), key=abs)
            round_outwards = ceil if displacement > 0 else floor
            y = node.y + round_outwards(displacement / _MIN_SPACING) * _MIN_SPACING
            clearance = node.half_height + _MIN_SPACING
            has_space_above = all(upper.bottom <= y - clearance for upper in layer[:index])
            has_space_below = all(y + clearance <= lower.top for lower in layer[index + 1 :])
            if displacement and has_space_above and has_space_below:
                node.y = y
                has_moved = True
    return has_moved


def _position_ports(segments: list[EdgeSegment]) -> None:
    """Set where the `segments` of one gap attach to their nodes."""
    for end, far_end in (LEFT, RIGHT), (RIGHT, LEFT):
        for node in {segment.nodes[end] for segment in segments}:
            attached = sorted(node.sides[far_end], key=lambda segment: (segment.nodes[far_end].y, segment.offset))
            for segment, port_offset in zip(attached, _get_port_offsets(node, attached, far_end), strict=True):
                segment.ports[end] = _snap_to_grid(node.y + port_offset)


def _get_port_offsets(node: LayerNode, segments: list[EdgeSegment], far_end: int) -> Sequence[float]:
    """Return the offsets from `node.y` of the `segments` on one side of it, which are sorted from top to bottom."""
    if len({segment.nodes for segment in segments}) <= 1:
        return [segment.offset for segment in segments]
    max_offset = node.half_height - CORNER_RADIUS
    last_index = len(segments) - 1
    spacing = min(24 if len(segments) == 2 else OPPOSITE_EDGE_OFFSET, 2 * max_offset // last_index)
    center_index = last_index / 2
    # Center the ports on a segment that can be horizontal, if the others still fit.
    for index, segment in enumerate(segments):
        max_index_distance = max(index, last_index - index)
        can_be_horizontal = segment.nodes[far_end].y == node.y and not segment.offset
        if can_be_horizontal and max_index_distance * ARROWHEAD_LENGTH <= max_offset:
            center_index = index
            spacing = min(20, max_offset // max_index_distance)
    return [(index - center_index) * spacing for index in range(len(segments))]


def _position_middles(segments: list[EdgeSegment]) -> None:
    """Set where the `segments` of one gap cross the column of labels."""
    ordered = sorted(
        segments,
        key=lambda segment: (
            _get_middle_target(segment),
            segment.nodes[LEFT].y,
            segment.nodes[RIGHT].y,
            segment.offset,
        ),
    )
    clearances = [OPPOSITE_EDGE_OFFSET if segment.has_label or segment.offset else _MIN_SPACING for segment in ordered]
    min_distances = [upper + lower for upper, lower in pairwise(clearances)]
    targets = [_get_middle_target(segment) + segment.offset for segment in ordered]
    for segment, y in zip(ordered, _separate_positions(targets, min_distances), strict=True):
        segment.middle_y = _snap_to_grid(y)


def _get_middle_target(segment: EdgeSegment) -> float:
    """Return the y of a node whose side has no other edge, so that the arrow bends once, or else the midpoint."""
    unshared_nodes = [
        node
        for node, facing_side in zip(segment.nodes, (RIGHT, LEFT), strict=True)
        if len({attached.nodes for attached in node.sides[facing_side]}) == 1
    ]
    if unshared_nodes:
        return min(unshared_nodes, key=lambda node: node.is_card).y
    return fmean(node.y for node in segment.nodes)


def _separate_positions(targets: Sequence[float], min_distances: Sequence[int]) -> list[float]:
    """Return the positions nearest to `targets` that keep their order and `min_distances` (pool adjacent violators)."""
    offsets = list(accumulate(min_distances, initial=0))
    pools: list[list[float]] = []
    for target, offset in zip(targets, offsets, strict=False):
        pools.append([target - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    means = [mean for pool in pools for mean in [fmean(pool)] * len(pool)]
    return [mean + offset for mean, offset in zip(means, offsets, strict=False)]


def _snap_to_grid(position: float, step: int = 1) -> int:
    # `round` rounds halves to even, which could reduce the distance between two neighbours.
    return floor(position / step + 0.501) * step
