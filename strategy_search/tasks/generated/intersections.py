"""Shapes given in words, and how often they cross, after the geometry task of Vision-Augmented Prompting."""

import math
import random
from itertools import combinations, product
from typing import NamedTuple

from strategy_search.kernel.item import Item

# Near misses, grazes and crowded crossings are turned away. So rounding cannot change a count, and a drawing shows it.
_CLEARANCE = 0.4
_LEAST_SINE = 0.4
_REACH = 10


class _Circle(NamedTuple):
    centre: complex
    radius: int


class _Segment(NamedTuple):
    start: complex
    end: complex


class _TooClose(Exception):
    pass


_Stroke = _Circle | _Segment


def make(rng: random.Random) -> Item:
    wanted = rng.randint(3, 6)
    lines: list[str] = []
    strokes: list[_Stroke] = []
    points: list[complex] = []
    while len(lines) < wanted:
        words, added = _shape(rng)
        try:
            found = points + [point for old, new in product(strokes, added) for point in _crossings(old, new)]
        except _TooClose:
            continue
        if all(abs(one - other) > 2 * _CLEARANCE for one, other in combinations(found, 2)):
            lines, strokes, points = [*lines, words], strokes + added, found
    question = "\n".join([*lines, "At how many points do the outlines of two different shapes cross?"])
    return Item(id="", question=question, answer=str(len(points)))


def _shape(rng: random.Random) -> tuple[str, list[_Stroke]]:
    def point(reach: int) -> complex:
        return complex(rng.randint(-reach, reach), rng.randint(-reach, reach))

    def written(*points: complex) -> list[str]:
        return [f"({point.real:g}, {point.imag:g})" for point in points]

    kind = rng.choice(("circle", "circle", "segment", "segment", "triangle"))
    if kind == "circle":
        radius = rng.randint(2, 6)
        centre = point(_REACH - radius)
        return f"There is a circle with centre {written(centre)[0]} and radius {radius}.", [_Circle(centre, radius)]
    while True:
        a, b, c = point(_REACH), point(_REACH), point(_REACH)
        if kind == "segment" and abs(b - a) > 6:
            return "There is a line segment from {} to {}.".format(*written(a, b)), [_Segment(a, b)]
        if kind == "triangle" and abs(_cross(b - a, c - a)) > 50:
            sides: list[_Stroke] = [_Segment(a, b), _Segment(b, c), _Segment(c, a)]
            return "There is a triangle with corners {}, {} and {}.".format(*written(a, b, c)), sides


def _crossings(one: _Stroke, other: _Stroke) -> list[complex]:
    for stroke, rest in ((one, other), (other, one)):
        if isinstance(stroke, _Segment) and min(_distance(end, rest) for end in stroke) < _CLEARANCE:
            raise _TooClose
    if isinstance(one, _Circle):
        points = _of_circles(one, other) if isinstance(other, _Circle) else _of_circle_and_segment(one, other)
    else:
        points = _of_circle_and_segment(other, one) if isinstance(other, _Circle) else _of_segments(one, other)
    if any(abs(_cross(_tangent(one, point), _tangent(other, point))) < _LEAST_SINE for point in points):
        raise _TooClose
    return points


def _of_segments(one: _Segment, other: _Segment) -> list[complex]:
    along, across, between = one.end - one.start, other.end - other.start, other.start - one.start
    if not (turn := _cross(along, across)):
        return []
    mine, theirs = _cross(between, across) / turn, _cross(between, along) / turn
    return [one.start + mine * along] if 0 < mine < 1 and 0 < theirs < 1 else []


def _of_circle_and_segment(circle: _Circle, segment: _Segment) -> list[complex]:
    if abs(_distance(circle.centre, segment) - circle.radius) < _CLEARANCE:
        raise _TooClose
    heading = _tangent(segment, segment.start)
    centre = (circle.centre - segment.start) / heading
    if abs(centre.imag) >= circle.radius:
        return []
    half_chord = math.sqrt(circle.radius**2 - centre.imag**2)
    reaches = (centre.real - half_chord, centre.real + half_chord)
    return [segment.start + reach * heading for reach in reaches if 0 < reach < abs(segment.end - segment.start)]


def _of_circles(one: _Circle, other: _Circle) -> list[complex]:
    apart = abs(other.centre - one.centre)
    nearest, farthest = abs(one.radius - other.radius), one.radius + other.radius
    if min(abs(apart - nearest), abs(apart - farthest)) < _CLEARANCE:
        raise _TooClose
    if not nearest < apart < farthest:
        return []
    along = (apart**2 + one.radius**2 - other.radius**2) / (2 * apart)
    aside = math.sqrt(one.radius**2 - along**2)
    return [one.centre + complex(along, side * aside) * (other.centre - one.centre) / apart for side in (-1, 1)]


def _distance(point: complex, stroke: _Stroke) -> float:
    if isinstance(stroke, _Circle):
        return abs(abs(point - stroke.centre) - stroke.radius)
    along = stroke.end - stroke.start
    return abs(point - stroke.start - along * min(max(((point - stroke.start) / along).real, 0), 1))


def _tangent(stroke: _Stroke, point: complex) -> complex:
    heading = 1j * (point - stroke.centre) if isinstance(stroke, _Circle) else stroke.end - stroke.start
    return heading / abs(heading)


def _cross(one: complex, other: complex) -> float:
    return (one.conjugate() * other).imag
