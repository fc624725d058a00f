"""Layered graph drawing, first phase: assigning each location to a layer, and ordering each layer.

A layer is one column of the diagram. The graph is undirected, so that a changed count or a reversed pair cannot
rearrange the diagram.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations, pairwise
from statistics import fmean
from typing import NamedTuple

type Edge = tuple[str, str]
# A layer holds locations, and a dummy node for each edge that passes through it.
type LayerItem = str | Edge
# The neighbours of each location.
type Graph = dict[str, set[str]]
# The part of an edge between two adjacent layers.
type _Segment = tuple[LayerItem, LayerItem]

MAX_PAGE_COLUMNS = 3
BEAM_WIDTH = 16
_BARYCENTER_ITERATIONS = 3
# Relative to a cost of 1 for each location already in the layer, which limits the diagram's height.
_DUMMY_NODE_COST = 3
_CROSSING_COST = 8
_EXCESS_LAYER_COST = 100


class Layering(NamedTuple):
    # Each layer's items, from top to bottom.
    layers: list[list[LayerItem]]
    # Each edge's items, from left to right.
    paths: dict[Edge, list[LayerItem]]


class _Assignment(NamedTuple):
    cost: int
    layer_indexes: dict[str, int]


def find_connected_components(edges: Iterable[Edge], isolated_nodes: Iterable[str]) -> list[Graph]:
    """Return the components, largest first. Each is in breadth-first order from its node of highest degree."""
    graph: Graph = {name: set() for name in isolated_nodes}
    for source, destination in edges:
        graph.setdefault(source, set()).update({destination} - {source})
        graph.setdefault(destination, set()).update({source} - {destination})

    def get_sort_key(name: str) -> tuple[int, str]:
        return -len(graph[name]), name

    components: list[Graph] = []
    while graph:
        queue = [min(graph, key=get_sort_key)]
        for name in queue:
            queue += sorted(graph[name].difference(queue), key=get_sort_key)
        components.append({name: graph.pop(name) for name in queue})
    return sorted(components, key=lambda component: (-len(component), min(component)))


def assign_layers(graph: Graph) -> Layering:
    """Return the lowest-cost layering of the connected `graph`."""
    candidates = []
    for cost, layer_indexes in _search_layer_assignments(graph):
        layers, paths = _build_layering(graph, layer_indexes)
        segments_by_gap: list[list[_Segment]] = [[] for _ in layers[1:]]
        for (left, _), path in paths.items():
            for gap_index, segment in enumerate(pairwise(path), layer_indexes[left]):
                segments_by_gap[gap_index].append(segment)
        crossing_count, layers = _minimize_crossings(layers, segments_by_gap)
        candidates.append((cost + _CROSSING_COST * crossing_count, Layering(layers, paths)))
        if not crossing_count:
            break  # The remaining assignments cost at least as much before their crossings are counted.
    _, layering = min(candidates, key=lambda candidate: candidate[0])
    return layering


def _build_layering(graph: Graph, layer_indexes: dict[str, int]) -> Layering:
    layers: list[list[LayerItem]] = [[] for _ in set(layer_indexes.values())]
    paths: dict[Edge, list[LayerItem]] = {}
    for left in sorted(graph):
        layers[layer_indexes[left]].append(left)
        for right in sorted(graph[left]):
            if layer_indexes[left] < layer_indexes[right]:
                edge = (left, right)
                crossed_layers = layers[layer_indexes[left] + 1 : layer_indexes[right]]
                paths[edge] = [left, *[edge] * len(crossed_layers), right]
                for layer in crossed_layers:
                    layer.append(edge)
    return Layering(layers, paths)


def _search_layer_assignments(graph: Graph) -> list[_Assignment]:
    """Beam-search for assignments in which no two neighbours share a layer. Return them cheapest first."""
    beam = [_Assignment(0, {})]
    for name, neighbours in graph.items():
        candidates = []
        for cost, layer_indexes in beam:
            layer_sizes = Counter(layer_indexes.values())
            neighbour_layers = [layer_indexes[neighbour] for neighbour in neighbours if neighbour in layer_indexes]
            # -1 inserts a new first layer.
            possible_layers = set(range(-1, len(layer_sizes) + 1)) if layer_indexes else {0}
            for layer in possible_layers.difference(neighbour_layers):
                dummy_count = sum(abs(layer - neighbour_layer) - 1 for neighbour_layer in neighbour_layers)
                added_cost = layer_sizes[layer] + _DUMMY_NODE_COST * dummy_count
                if layer not in layer_sizes and len(layer_sizes) >= MAX_PAGE_COLUMNS:
                    added_cost += _EXCESS_LAYER_COST
                shift = 1 if layer < 0 else 0
                new_indexes = {node: index + shift for node, index in (layer_indexes | {name: layer}).items()}
                candidates.append(_Assignment(cost + added_cost, new_indexes))
        candidates.sort(key=lambda candidate: (candidate.cost, sorted(candidate.layer_indexes.items())))
        beam = candidates[:BEAM_WIDTH]
    return beam


def _minimize_crossings(
    layers: list[list[LayerItem]], segments_by_gap: list[list[_Segment]]
) -> tuple[int, list[list[LayerItem]]]:
    """Reorder `layers` by the barycenter heuristic. Return the lowest crossing count found, and its ordering."""
    # Each step is the fixed layer's index, the free layer's index, and the segments from fixed to free.
    forward_steps = [(index, index + 1, segments) for index, segments in enumerate(segments_by_gap)]
    backward_steps = [
        (right_index, left_index, [(right, left) for left, right in segments])
        for left_index, right_index, segments in reversed(forward_steps)
    ]
    orderings = []
    for steps in [forward_steps, backward_steps] * _BARYCENTER_ITERATIONS:
        positions = [_get_relative_positions(layer) for layer in layers]
        for fixed_index, free_index, segments in steps:
            barycenters = {
                item: fmean([positions[fixed_index][start] for start, end in segments if end == item] or [position])
                for item, position in positions[free_index].items()
            }
            layers[free_index] = sorted(barycenters, key=barycenters.__getitem__)
            positions[free_index] = _get_relative_positions(layers[free_index])
        crossing_count = sum(
            _count_crossings(segments, positions[index], positions[index + 1])
            for index, segments in enumerate(segments_by_gap)
        )
        orderings.append((crossing_count, layers.copy()))
        if not crossing_count:
            break
    return min(orderings, key=lambda ordering: ordering[0])


def _get_relative_positions(layer: list[LayerItem]) -> dict[LayerItem, float]:
    return {item: (index + 0.5) / len(layer) for index, item in enumerate(layer)}


def _count_crossings(
    segments: list[_Segment], left_positions: dict[LayerItem, float], right_positions: dict[LayerItem, float]
) -> int:
    lines = [(left_positions[left], right_positions[right]) for left, right in segments]
    return sum((first[0] - second[0]) * (first[1] - second[1]) < 0 for first, second in combinations(lines, 2))
