"""The topology layout's geometric invariants."""

import random
import re
from itertools import combinations, pairwise, permutations
from math import ceil, dist

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replication.inventory.charts.topology_geometry import Box
from replication.inventory.charts.topology_layout import lay_out_diagrams

SHORT_LABEL = "4 pairs"
MEDIUM_LABEL = "80 pairs · 3 late"
LONG_LABEL = "80 pairs · 3 late · 1 stopped"
DEMO_LABELS = {
    ("us-east4", "us-central1"): LONG_LABEL,
    ("us-central1", "us-east4"): SHORT_LABEL,
    ("us-central1", "us-west2"): MEDIUM_LABEL,
    ("us-east4", "us-west2"): SHORT_LABEL,
    ("ONTAP", "us-east4"): SHORT_LABEL,
    ("europe-west3", "europe-west4"): MEDIUM_LABEL,
    ("asia-southeast1", "australia-southeast1"): SHORT_LABEL,
}
NAMES = st.sampled_from("abcdefgh")
LABELS = st.dictionaries(
    st.tuples(NAMES, NAMES), st.sampled_from([SHORT_LABEL, MEDIUM_LABEL, LONG_LABEL, LONG_LABEL * 2]), max_size=16
)


def parse_points(text):
    return [(float(x), float(y)) for x, y in re.findall(r"(-?[\d.]+),(-?[\d.]+)", text)]


def sample_path(path):
    """Return points along `path`, a few pixels apart, by de Casteljau's algorithm."""
    start, *segments = (parse_points(part) for part in re.split("[LC]", path))
    samples = start
    for segment in segments:
        controls = [samples[-1], *segment]
        step_count = ceil(sum(dist(a, b) for a, b in pairwise(controls)) / 5)
        for t in (i / step_count for i in range(1, step_count + 1)):
            interpolated = controls
            while len(interpolated) > 1:
                interpolated = [
                    (ax + (bx - ax) * t, ay + (by - ay) * t) for (ax, ay), (bx, by) in pairwise(interpolated)
                ]
            samples += interpolated
    return samples


def get_bounding_box(polygon):
    xs, ys = zip(*parse_points(polygon), strict=True)
    return Box(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def is_inside(point, box, padding=0):
    x, y = point
    return box.x - padding < x < box.x + box.width + padding and box.y - padding < y < box.y + box.height + padding


def is_on_border(point, box):
    return is_inside(point, box, 0.1) and not is_inside(point, box, -0.1)


def has_overlap(a, b):
    return a.x < b.x + b.width and b.x < a.x + a.width and a.y < b.y + b.height and b.y < a.y + a.height


def assert_legible(labels):
    diagrams = lay_out_diagrams(labels)
    assert sorted(edge for diagram in diagrams for edge in diagram.arrows) == sorted(labels)
    for diagram in diagrams:
        nodes = diagram.nodes
        arrows = diagram.arrows
        page = Box(0, 0, diagram.width, diagram.height)
        lines = {edge: sample_path(arrow.path) for edge, arrow in arrows.items()}
        heads = {edge: get_bounding_box(arrow.head_points) for edge, arrow in arrows.items()}
        boxes = [*nodes.values(), *heads.values(), *(arrow.label for arrow in arrows.values())]
        assert not any(has_overlap(a, b) for a, b in combinations(boxes, 2))
        assert all(is_inside((b.x, b.y), page) and is_inside((b.x + b.width, b.y + b.height), page) for b in boxes)
        for (source, destination), line in lines.items():
            arrow = arrows[source, destination]
            tip = parse_points(arrow.head_points)[0]
            assert is_on_border(line[0], nodes[source])
            assert is_on_border(tip, nodes[destination])
            assert dist(line[-1], tip) == pytest.approx(12)
            assert arrow.label.width >= 6.8 * len(labels[source, destination]) + 24
            assert min(dist(point, (arrow.label.center_x, arrow.label.center_y)) for point in line) < 3
            assert all(is_inside(point, page) for point in line)
            forbidden_boxes = [(box, -0.1) for box in nodes.values()]
            forbidden_boxes += [(other.label, 3) for other in arrows.values() if other is not arrow]
            forbidden_boxes += [(box, 1) for edge, box in heads.items() if edge != (source, destination)]
            assert not any(is_inside(point, box, padding) for box, padding in forbidden_boxes for point in line)
            if source < destination and (opposite := lines.get((destination, source))):
                assert min(dist(a, b) for a in line for b in opposite) > 4


def get_node_order(labels):
    return [
        sorted(diagram.nodes, key=lambda name: (diagram.nodes[name].x, diagram.nodes[name].y))
        for diagram in lay_out_diagrams(labels)
    ]


@pytest.mark.slow
@settings(max_examples=60)
@given(LABELS)
def test_no_shapes_overlap_and_every_arrow_joins_its_locations(labels):
    assert_legible(labels)


@pytest.mark.slow
@settings(max_examples=60)
@given(LABELS)
def test_input_order_counts_and_direction_do_not_change_node_order(labels):
    assert lay_out_diagrams(dict(reversed(labels.items()))) == lay_out_diagrams(labels)
    assert get_node_order({(b, a): SHORT_LABEL for a, b in labels}) == get_node_order(labels)
    assert get_node_order(labels | {(b, a): SHORT_LABEL for a, b in labels}) == get_node_order(labels)


@pytest.mark.slow
def test_complete_graph_of_six_locations_is_legible():
    assert_legible(dict.fromkeys(permutations("abcdef", 2), MEDIUM_LABEL))


@pytest.mark.slow
def test_forty_locations_and_eighty_arrows_are_legible():
    edges = list(permutations((f"region-{i}" for i in range(40)), 2))
    assert_legible(dict.fromkeys(random.Random(1).sample(edges, 80), MEDIUM_LABEL))


def test_demo_fits_the_page_with_its_largest_component_first():
    assert_legible(DEMO_LABELS)
    diagrams = lay_out_diagrams(DEMO_LABELS)
    assert [len(diagram.nodes) for diagram in diagrams] == [4, 2, 2]
    assert all(diagram.width <= 1150 and diagram.height <= 240 for diagram in diagrams)
    assert {(box.width, box.height) for diagram in diagrams for box in diagram.nodes.values()} == {(200, 64)}


def test_opposite_arrows_between_two_locations_are_straight():
    [diagram] = lay_out_diagrams({("a", "b"): MEDIUM_LABEL, ("b", "a"): SHORT_LABEL})
    assert [len({y for _, y in parse_points(arrow.path)}) for arrow in diagram.arrows.values()] == [1, 1]


def test_card_with_many_arrows_grows_to_separate_the_arrowheads():
    labels = {edge: SHORT_LABEL for leaf in "abcdefgh" for edge in [("hub", leaf), (leaf, "hub")]}
    assert_legible(labels)
    assert lay_out_diagrams(labels)[0].nodes["hub"].height > 64


def test_pair_within_one_location_is_a_self_loop():
    assert_legible({("a", "a"): SHORT_LABEL})
    [diagram] = lay_out_diagrams({("a", "a"): SHORT_LABEL})
    assert diagram.width == 208
    assert diagram.height == 123


def test_isolated_location_is_drawn_once_and_last():
    assert [
        sorted(diagram.nodes) for diagram in lay_out_diagrams({("b", "c"): SHORT_LABEL}, isolated_nodes=["a", "a", "b"])
    ] == [
        ["b", "c"],
        ["a"],
    ]
    assert lay_out_diagrams({}) == []
