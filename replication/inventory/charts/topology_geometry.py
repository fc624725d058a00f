"""The dimensions and shapes of the topology diagram, in SVG user units."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from replication.inventory.charts.topology_layers import Edge

CARD_WIDTH = 200
CARD_HEIGHT = 64
LABEL_HEIGHT = 26
PAGE_WIDTH = 1150
MARGIN = 4
# Also the minimum distance between two arrows at a card.
ARROWHEAD_LENGTH = 12
# No arrow attaches to a card's rounded corners.
CORNER_RADIUS = 8
# Opposite arrows run this far to either side of their common center line.
OPPOSITE_EDGE_OFFSET = 20
SELF_LOOP_HEIGHT = 38
# Half a row, so that a card can be centered between two neighbours.
GRID_STEP = 64

_ARROWHEAD_HALF_WIDTH = 5
_MAX_CONTROL_POINT_SHIFT = 8


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    width: int
    height: int

    @property
    def center_x(self) -> int:
        return self.x + self.width // 2

    @property
    def center_y(self) -> int:
        return self.y + self.height // 2


@dataclass(frozen=True)
class Arrow:
    # Ends at the base of the arrowhead, so that a thick stroke does not cover the tip.
    path: str
    head_points: str
    label: Box


@dataclass(frozen=True)
class Diagram:
    width: int
    height: int
    nodes: dict[str, Box]
    arrows: dict[Edge, Arrow]


class HorizontalLine(NamedTuple):
    start_x: int
    end_x: int
    y: int


def build_arrow(lines: list[HorizontalLine], offset: int, label: Box) -> Arrow:
    """Join `lines` with S-curves. `offset` is the arrow's distance from the center line of an opposite pair."""
    _, tip_x, tip_y = lines[-1]
    direction = 1 if tip_x > lines[0].start_x else -1
    base_x = tip_x - direction * ARROWHEAD_LENGTH
    path = f"M{lines[0].start_x},{lines[0].y}"
    for (_, x0, y0), (x1, _, y1) in pairwise(lines):
        if y0 != y1:
            # The outer of two opposite arrows turns later, so that a steep curve keeps them apart.
            shift = (y0 - y1) * direction * offset / (10 * OPPOSITE_EDGE_OFFSET)
            shift = max(-_MAX_CONTROL_POINT_SHIFT, min(_MAX_CONTROL_POINT_SHIFT, shift))
            control_x = round((x0 + x1) / 2 + shift)
            path += f" L{x0},{y0} C{control_x},{y0} {control_x},{y1} {x1},{y1}"
    head_points = f"{tip_x},{tip_y} {base_x},{tip_y - _ARROWHEAD_HALF_WIDTH} {base_x},{tip_y + _ARROWHEAD_HALF_WIDTH}"
    return Arrow(f"{path} L{base_x},{tip_y}", head_points, label)


def build_self_loop(card: Box, label_width: int) -> Arrow:
    """Return a loop over the top of `card`, the side that no other arrow uses."""
    half_width = min(label_width // 2 + 20, CARD_WIDTH // 2 - CORNER_RADIUS - 4)
    left = card.center_x - half_width
    right = card.center_x + half_width
    top = card.y - SELF_LOOP_HEIGHT
    base_y = card.y - ARROWHEAD_LENGTH
    path = (
        f"M{left},{card.y} L{left},{top + 14} C{left},{top + 6} {left + 6},{top} {left + 14},{top}"
        f" L{right - 14},{top} C{right - 6},{top} {right},{top + 6} {right},{top + 14} L{right},{base_y}"
    )
    head_points = f"{right},{card.y} {right - _ARROWHEAD_HALF_WIDTH},{base_y} {right + _ARROWHEAD_HALF_WIDTH},{base_y}"
    label = Box(card.center_x - label_width // 2, top - LABEL_HEIGHT // 2, label_width, LABEL_HEIGHT)
    return Arrow(path, head_points, label)
