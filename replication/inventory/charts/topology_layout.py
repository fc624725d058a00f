"""The topology diagram's layout: a card for each location, and a labelled arrow for each route.

Cards are arranged in layers, and adjacent cards never share one. Columns alternate: an even column is a layer, and an
odd column holds labels. An arrow is horizontal within a column and bends only in the gutters between columns, so it
cannot intersect a card or another arrow's label.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import accumulate, pairwise
from math import ceil, floor

from replication.inventory.charts.topology_geometry import (
    ARROWHEAD_LENGTH,
    CARD_WIDTH,
    LABEL_HEIGHT,
    MARGIN,
    OPPOSITE_EDGE_OFFSET,
    PAGE_WIDTH,
    SELF_LOOP_HEIGHT,
    Arrow,
    Box,
    Diagram,
    HorizontalLine,
    build_arrow,
    build_self_loop,
)
from replication.inventory.charts.topology_layers import (
    Edge,
    Graph,
    LayerItem,
    assign_layers,
    find_connected_components,
)
from replication.inventory.charts.topology_positions import LEFT, RIGHT, EdgeSegment, LayerNode, assign_y_coordinates

_MAX_GUTTER_WIDTH = 280


def lay_out_diagrams(labels: Mapping[Edge, str], isolated_nodes: Iterable[str] = ()) -> list[Diagram]:
    """Return one diagram per connected component, largest first. `labels` is keyed by (source, destination).

    A card is taller than `CARD_HEIGHT` only if more than five arrows attach to one of its sides.
    """
    label_widths = tuple((edge, _estimate_label_width(text)) for edge, text in sorted(labels.items()))
    return list(_lay_out_components(label_widths, tuple(isolated_nodes)))


def _estimate_label_width(text: str) -> int:
    """Return an even width, so that a centered label has integer coordinates."""
    return 2 * ceil(len(text) * 3.4 + 12)


@lru_cache(maxsize=1)
def _lay_out_components(label_widths: tuple[tuple[Edge, int], ...], isolated_nodes: tuple[str, ...]) -> list[Diagram]:
    """Cached, because every open home page requests the same layout every few seconds."""
    diagrams = []
    for graph in find_connected_components(dict(label_widths), isolated_nodes):
        component_widths = {edge: width for edge, width in label_widths if edge[0] in graph}
        diagrams.append(_ComponentLayout(graph, component_widths).build_diagram())
    return diagrams


class _ComponentLayout:
    """The coordinates of one connected component."""

    def __init__(self, graph: Graph, label_widths: dict[Edge, int]) -> None:
        layers, paths = assign_layers(graph)
        self._label_widths = label_widths
        self._layer_indexes = {
            item: index for index, layer in enumerate(layers) for item in layer if isinstance(item, str)
        }
        self._nodes_by_layer = [{item: LayerNode(is_card=isinstance(item, str)) for item in layer} for layer in layers]
        self._segments_by_gap: list[list[EdgeSegment]] = [[] for _ in layers[1:]]
        self._segments_by_edge: dict[Edge, list[EdgeSegment]] = {}
        self._label_columns: dict[Edge, int] = {}
        for (left, right), path in paths.items():
            self._add_edges(left, right, path)
        for source, destination in label_widths:
            if source == destination:
                self._add_self_loop(source)

        node_layers = [list(nodes.values()) for nodes in self._nodes_by_layer]
        assign_y_coordinates(node_layers, self._segments_by_gap)
        extents = [(node.top, node.bottom) for layer in node_layers for node in layer]
        middle_ys = [segment.middle_y for segments in self._segments_by_gap for segment in segments]
        extents += [(y - LABEL_HEIGHT // 2, y + LABEL_HEIGHT // 2) for y in middle_ys]
        self._y_shift = MARGIN - int(min(top for top, _ in extents))
        self._height = int(max(bottom for _, bottom in extents)) + self._y_shift + MARGIN

        self._column_widths = [0 if column % 2 else CARD_WIDTH for column in range(2 * len(layers) - 1)]
        for edge, column in self._label_columns.items():
            self._column_widths[column] = max(self._column_widths[column], label_widths[edge])
        gutter_widths = _get_gutter_widths(self._segments_by_gap, sum(self._column_widths))
        strides = [column + gutter for column, gutter in zip(self._column_widths, gutter_widths, strict=False)]
        self._column_xs = list(accumulate(strides, initial=MARGIN))

    def build_diagram(self) -> Diagram:
        cards = {}
        for name, layer_index in self._layer_indexes.items():
            node = self._nodes_by_layer[layer_index][name]
            cards[name] = self._build_box(2 * layer_index, node.y, CARD_WIDTH, 2 * node.half_height)
        arrows = {edge: self._build_arrow(edge, cards) for edge in self._label_widths}
        width = self._column_xs[-1] + self._column_widths[-1] + MARGIN
        return Diagram(width, self._height, cards, arrows)

    def _add_edges(self, left: str, right: str, path: list[LayerItem]) -> None:
        """Add the segments of the one or two directed edges between `left` and `right`."""
        first_layer = self._layer_indexes[left]
        nodes = [self._nodes_by_layer[index][item] for index, item in enumerate(path, first_layer)]
        edges = [edge for edge in [(left, right), (right, left)] if edge in self._label_widths]
        offsets = [-OPPOSITE_EDGE_OFFSET, OPPOSITE_EDGE_OFFSET] if len(edges) == 2 else [0]
        is_short = len(path) == 2
        # A long edge's label goes on its middle dummy node, where it adds no width.
        label_column = 2 * first_layer + (1 if is_short else (len(path) - 1) // 2 * 2)
        for edge, offset in zip(edges, offsets, strict=True):
            segments = [EdgeSegment(node_pair, offset, has_label=is_short) for node_pair in pairwise(nodes)]
            self._segments_by_edge[edge] = segments
            self._label_columns[edge] = label_column
            for gap_index, segment in enumerate(segments, first_layer):
                self._segments_by_gap[gap_index].append(segment)
                segment.nodes[LEFT].sides[RIGHT].append(segment)
                segment.nodes[RIGHT].sides[LEFT].append(segment)

    def _add_self_loop(self, name: str) -> None:
        layer_index = self._layer_indexes[name]
        self._label_columns[name, name] = 2 * layer_index
        self._nodes_by_layer[layer_index][name].top_margin = SELF_LOOP_HEIGHT + LABEL_HEIGHT // 2

    def _build_box(self, column: int, center_y: float, width: int, height: int) -> Box:
        x = self._column_xs[column] + (self._column_widths[column] - width) // 2
        return Box(x, int(center_y) + self._y_shift - height // 2, width, height)

    def _build_arrow(self, edge: Edge, cards: Mapping[str, Box]) -> Arrow:
        source, destination = edge
        if source == destination:
            return build_self_loop(cards[source], self._label_widths[edge])
        left, right = sorted(edge, key=self._layer_indexes.__getitem__)
        segments = self._segments_by_edge[edge]
        ys = [segments[0].ports[LEFT], *(y for segment in segments for y in (segment.middle_y, segment.ports[RIGHT]))]
        y_by_column = dict(enumerate(ys, 2 * self._layer_indexes[left]))
        lines = []
        for column, y in y_by_column.items():
            x = self._column_xs[column]
            lines.append(HorizontalLine(x, x + self._column_widths[column], y + self._y_shift))
        # The first and last lines start at a card's border, and are long enough for an arrowhead.
        lines[0] = HorizontalLine(cards[left].x + CARD_WIDTH, lines[0].end_x + ARROWHEAD_LENGTH, lines[0].y)
        lines[-1] = HorizontalLine(lines[-1].start_x - ARROWHEAD_LENGTH, cards[right].x, lines[-1].y)
        if source == right:
            lines = [HorizontalLine(line.end_x, line.start_x, line.y) for line in reversed(lines)]
        label_column = self._label_columns[edge]
        label = self._build_box(label_column, y_by_column[label_column], self._label_widths[edge], LABEL_HEIGHT)
        return build_arrow(lines, segments[0].offset, label)


def _get_gutter_widths(segments_by_gap: list[list[EdgeSegment]], total_column_width: int) -> list[int]:
    """Return widths that grow with each gutter's tallest curve, reduced if the diagram then fits the page."""
    curve_heights = [
        max(abs(segment.ports[end] - segment.middle_y) for segment in segments)
        for segments in segments_by_gap
        for end in (LEFT, RIGHT)
    ]
    max_widths = [min(_MAX_GUTTER_WIDTH, 2 * ARROWHEAD_LENGTH + 16 + height * 3 // 4) for height in curve_heights]
    min_widths = [
        min(_MAX_GUTTER_WIDTH, ARROWHEAD_LENGTH + 8 + min(height, 16) + height // 6) for height in curve_heights
    ]
    available_width = PAGE_WIDTH - 2 * MARGIN - total_column_width - sum(min_widths)
    if available_width < -PAGE_WIDTH // 4:
        return max_widths  # The diagram has to scroll anyway.
    fraction = min(1, max(0, available_width) / max(1, sum(max_widths) - sum(min_widths)))
    return [low + floor((high - low) * fraction) for low, high in zip(min_widths, max_widths, strict=True)]
