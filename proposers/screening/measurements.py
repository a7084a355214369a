"""What the `edit` tools can measure, as Python expressions. The same text runs here and in an opening.

They are put together from parts (what to look at, which piece, which property), and know nothing of any task.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import chain, combinations, count, product
from types import CodeType
from typing import Any, NamedTuple

import cv2
import numpy as np

from strategy_search.executors.toolkits import edit
from strategy_search.executors.toolkits.colours import COLOURS, HUES
from strategy_search.executors.toolkits.edit.rounds import SPOT_SIZES
from strategy_search.proposers.screening.rules import Value
from strategy_search.proposers.screening.samples import (
    EDGE,
    MOST_PICTURES,
    Sample,
    amounts,
    labels,
    template,
)

_COLOUR_WORDS = rf"\b({'|'.join(COLOURS[:-1])})\b"
_SHAPES = ("circle", "square", "triangle", "rectangle", "star", "line")
VARYING_WORDS = rf"{_COLOUR_WORDS}|\b({'|'.join(_SHAPES)})s?\b"
"""What measurements look for in a question, so questions that differ only in these are one kind."""
_WAYS = ("horizontal", "vertical")
_MOST_THREADS = 4
_MOST_COLOURS = 3
_COLOUR_SAMPLES = 8
_MOST_SPOTS = 500

# A line may use these names, and each may use those above it.
_DEFINITIONS = {
    "pieces": "components(image)",
    "solids": "components(image, split=True)",
    "shares": "colour_shares(image)",
    "circles": "find_circles(image)",
    "hub": 'max(circles, key=lambda circle: circle["radius"])',
    "named": f're.findall(r"{_COLOUR_WORDS}", question.lower().replace("gray", "grey"))',
    "patches": 'sorted((p for colour in shares for p in components(image, colour)), key=lambda p: p["x"])',
    "asked": '[p for p in pieces if p["colour"] in (named or [p["colour"]]) and (p["shape"] in question.lower() or not '
    f're.search("{"|".join(_SHAPES)}", question.lower()))]',
}
_CLEANED = {
    "straightened": "deskew(image)",
    "smoothed": "denoise(image, 7)",
    "thresholded": "threshold(image)",
    "evenly-lit": "threshold(image, local=True)",
}
_BY_SIZE = 'largest = max(p["area"] for p in {0})\n'
_TALLIES = {
    "count": "value = len({0})",
    "count-large": _BY_SIZE + 'value = sum(p["area"] > 0.4 * largest for p in {0})',
    "count-small": _BY_SIZE + 'value = sum(p["area"] <= 0.4 * largest for p in {0})',
    "count-by-size": 'value = tuple(p["area"] ** 0.5 for p in {0})',
    "count-by-area": 'areas = [p["area"] for p in {0}]\n'
    "value = sum(round(area / sorted(areas)[len(areas) // 2]) for area in areas)",
    "count-hollow": 'value = sum(p["holes"] > 0 for p in {0})',
    "count-solid": 'value = sum(p["holes"] == 0 for p in {0})',
    "holes": 'value = sum(p["holes"] for p in {0})',
    "colours": 'value = len({{p["colour"] for p in {0}}})',
    "shapes": 'value = len({{p["shape"] for p in {0}}})',
    "area": 'value = sum(p["area"] for p in {0})',
    "left-less-right": 'value = sum(1 if p["x"] < 0.5 else -1 for p in {0})',
    "top-less-bottom": 'value = sum(1 if p["y"] < 0.5 else -1 for p in {0})',
    **{f"{shape}s": f'value = sum(p["shape"] == "{shape}" for p in {{0}})' for shape in _SHAPES},
}
_EXTREMES = {
    "area": ("largest", "smallest"),
    "height": ("tallest", "shortest"),
    "width": ("widest", "narrowest"),
    "x": ("rightmost", "leftmost"),
    "y": ("lowest", "highest"),
}
_PICKS = {
    **{
        name: f'piece = {end}({{0}}, key=lambda p: p["{key}"])'
        for key, names in _EXTREMES.items()
        for name, end in zip(names, ("max", "min"), strict=True)
    },
    **{
        f"{name}-{key}": f'kinds = [p["{key}"] for p in {{0}}]\n'
        f'piece = {end}({{0}}, key=lambda p: kinds.count(p["{key}"]))'
        for key in ("colour", "shape")
        for name, end in (("odd", "min"), ("usual", "max"))
    },
}
_PROPERTIES = {
    **{key: f'piece["{key}"]' for key in ("colour", "shape", "corners", "holes", "angle", *_EXTREMES)},
    "place": "{0}.index(piece) + 1",
    "quarter": '(piece["x"] > 0.5) + 2 * (piece["y"] > 0.5)',
    "ninth": 'int(3 * piece["x"]) + 3 * int(3 * piece["y"])',
    "bearing": 'np.degrees(np.arctan2((0.5 - piece["x"]) * image.width, (piece["y"] - 0.5) * image.height)) + 180',
    "hand": 'np.degrees(np.arctan2((hub["x"] - piece["x"]) * image.width, (piece["y"] - hub["y"]) * image.height))'
    " + 180",
    "tilt": 'np.degrees(np.arctan2((piece["x"] - 0.5) * image.width, (0.5 - piece["y"]) * image.height))',
    "aspect": 'piece["width"] / piece["height"]',
}
_WHOLE = {
    "colours": "len(shares)",
    "main-colour": "list(shares)[0]",
    "rarest-colour": "list(shares)[-1]",
    "main-hue": '[colour for colour in shares if colour not in ("black", "grey", "white")][0]',
    "contacts-of-main-colours": "count_contacts(image, *list(shares)[:2])",
    "brightness": "np.mean(image)",
    "spread": "np.std(image)",
    "sharpness": 'np.abs(np.diff(np.asarray(image.convert("L"), float))).sum() / np.prod(image.size)',
    "asymmetry": "np.mean(subtract(image, flip(image)))",
    "own-asymmetry": "np.mean(subtract(trim(image, 0), flip(trim(image, 0))))",
}
_GAP = """one, other = sorted(circles, key=lambda circle: circle["radius"])[-2:]
apart = np.hypot(one["x"] - other["x"], (one["y"] - other["y"]) * image.height / image.width)
value = apart / (one["radius"] + other["radius"])"""
_LOOKS = {
    "layout": "np.asarray(resize(one, (16, 16)), float)",
    "colours": "np.cumsum(resize(one, (64, 64)).histogram())",
}


class Measurement(NamedTuple):
    name: str
    code: str
    """Sets `value`, from `image`, `images`, `question` and `choices`."""
    place: int
    """From 1, among all that are tried. The later, the more evidence it needs."""
    toolkit: str = "edit"
    scaled: bool = False
    """Whether large pictures are first scaled down, as the samples were."""

    @property
    def opening(self) -> str:
        if self.scaled and re.search(r"\bimages\b", self.code):
            scaling = f"images = [resize(one, {EDGE}) if max(one.size) > {EDGE} else one for one in images]"
            return f"{scaling}\nimage = images[0]\n{self.code}"
        scaling = f"resize(image_1, {EDGE}) if max(image_1.size) > {EDGE} else " if self.scaled else ""
        return f"image = {scaling}image_1\n{self.code}"


def measurements(samples: Sequence[Sample], briefly: bool = False) -> list[list[Measurement]]:
    """A few obvious ones, then all the rest, simplest first. None where no number or label could be the answer.

    `briefly` leaves out those that take the picture apart.
    """
    words = sum(one.gold.lower() in (*COLOURS, *_SHAPES) for one in samples)
    if not (amounts(samples) or labels(samples) or template(samples) or words > len(samples) / 2):
        return []
    shares = [edit.colour_shares(one.pictures[0]) for one in samples[:_COLOUR_SAMPLES]]
    seen = Counter(colour for found in shares for colour in found if colour not in ("grey", "white"))
    colours = {colour: repr(colour) for colour, count in seen.most_common(_MOST_COLOURS) if count >= 0.6 * len(shares)}
    mentions = min(len(re.findall(_COLOUR_WORDS, one.item.question.lower())) for one in samples)
    named = dict(list({"named": "named[0]", "other-named": "named[1]"}.items())[:mentions])
    if len({one.item.question for one in samples}) == 1:
        # The same colours under plainer names.
        asked = re.findall(_COLOUR_WORDS, samples[0].item.question.lower())[:2]
        named, colours = {}, {colour: repr(colour) for colour in asked} | colours
    pairs = [*combinations(named.items(), 2), *combinations(list(colours.items())[:_MOST_COLOURS], 2)]
    colours = named | colours
    between = _between_pictures() if all(one.item.images[1:] for one in samples) else ()
    whole = ((name, f"value = {code}") for name, code in _WHOLE.items())
    spots = _spots() if amounts(samples) else ()
    obvious = chain(_counts(colours, pairs), between)
    others: Ideas = chain(whole, _harder_counts(), spots, _comparisons(colours, pairs), _of_pieces(colours))
    if briefly:
        obvious, others = chain(between, whole), _shares(colours)
    scaled = any(sample.edge > EDGE for sample in samples)
    places = count(1)
    return [
        [Measurement(name, _defined(code), next(places), scaled=scaled) for name, code in ideas]
        for ideas in (obvious, others)
    ]


Ideas = Iterator[tuple[str, str]]
"""Each one's name and code."""
Colours = dict[str, str]
"""Each one's name, and the expression that gives it."""
ColourPairs = Sequence[tuple[tuple[str, str], tuple[str, str]]]


def _sets(colours: Colours) -> list[tuple[str, str, str]]:
    """Ways to break a picture into pieces: a name, the line that does it, and the variable that holds them."""
    coloured = colours | {"vivid": '"vivid"'}
    return [
        *((name, "", name) for name in ("pieces", "asked", "solids", "patches")),
        *((f"{name}-pieces", f"found = components(image, {code})\n", "found") for name, code in coloured.items()),
    ]


def _counts(colours: Colours, pairs: ColourPairs) -> Ideas:
    inks = {"": "", **{f"{name}-": f", colour={code}" for name, code in colours.items()}}
    for (first, one), (second, other) in pairs:
        yield f"{first}-{second}-contacts", f"value = count_contacts(image, {one}, {other})"
    yield from ((f"count-{name}", f"{line}value = len({found})") for name, line, found in _sets(colours))
    for ink, argument in inks.items():
        yield f"{ink}regions", f"value = count_regions(image{argument})"
        if not ink:
            yield "outlines", "value = count_outlines(image)"
        for way, what in product(_WAYS, ("lines", "crossings")):
            yield f"{ink}{way}-{what}", f'value = count_{what}(image, "{way}"{argument})'


def _harder_counts() -> Ideas:
    yield "count-circles", "value = len(circles)"
    yield "count-rough-circles", "value = len(find_circles(image, 0.5))"
    yield "all-regions", "value = count_regions(image, smallest=0)"
    yield "count-all-pieces", "value = len(components(image, smallest=0))"
    for way in _WAYS:
        yield f"short-{way}-lines", f'value = count_lines(image, "{way}", length=0.15)'
        yield f"{way}-crossings-of-middle", f'value = count_crossings(trim(image, 0), "{way}", at=0.5)'
    for name, code in _CLEANED.items():
        head = f"image = {code}\n"
        yield f"{name}-regions", f"{head}value = count_regions(image)"
        yield from ((f"{name}-{way}-lines", f'{head}value = count_lines(image, "{way}")') for way in _WAYS)
        for tally in ("count", "count-large", "count-by-area"):
            yield f"{tally}-of-{name}", f"{head}found = components(image)\n{_TALLIES[tally].format('found')}"


def _spots() -> Ideas:
    """A tuple is counted between thresholds that are fitted to the labels."""
    for size, kind, key in product((None, *SPOT_SIZES), ("any", "dark", "bright"), ("strength", "contrast")):
        sizes = f'value = tuple(spot["{key}"] for spot in spots[:{_MOST_SPOTS}])'
        yield f"count-{kind}-spots".replace("any-", ""), f'spots = find_spots(image, {size}, "{kind}")\n{sizes}'


def _shares(colours: Colours) -> Ideas:
    for name, code in ({colour: repr(colour) for colour in HUES} | colours).items():
        yield f"{name}-area", f"value = shares.get({code}, 0)"
        yield f"{name}-share", f"value = shares.get({code}, 0) / sum(shares.values())"
    for name, code in colours.items():
        yield f"rank-of-{name}", f"value = list(shares).index({code}) + 1"
        yield f"rank-of-{name}-from-last", f"value = len(shares) - list(shares).index({code})"


def _comparisons(colours: Colours, pairs: ColourPairs) -> Ideas:
    yield "gap-of-circles", _GAP
    yield from _shares(colours)
    for (first, one), (second, other) in pairs:
        head = f"sides = components(image, {one}), components(image, {other})\n"
        yield f"count-{first}-less-{second}", f"{head}value = len(sides[0]) - len(sides[1])"
        head += 'one, other = (max(side, key=lambda p: p["area"]) for side in sides)\n'
        for key in _EXTREMES:
            yield f"{key}-{first}-less-{second}", f'{head}value = one["{key}"] - other["{key}"]'
    for order, key in product("xy", _EXTREMES):
        head = f'one, other = sorted(sorted(pieces, key=lambda p: p["area"])[-2:], key=lambda p: p["{order}"])\n'
        name = f"{key}-{'left-less-right' if order == 'x' else 'top-less-bottom'}"
        yield name, f'{head}value = one["{key}"] - other["{key}"]'
        yield f"{name}-unsigned", f'{head}value = abs(one["{key}"] - other["{key}"])'


def _of_pieces(colours: Colours) -> Ideas:
    sets = _sets(colours)
    for (name, line, found), (tally, code) in product(sets, _TALLIES.items()):
        yield f"{tally}-of-{name}", line + code.format(found)
    for name, line, found in sets:
        for (pick, choose), (fact, read) in product(_PICKS.items(), _PROPERTIES.items()):
            yield f"{fact}-of-{pick}-of-{name}", f"{line}{choose.format(found)}\nvalue = {read.format(found)}"


def _between_pictures() -> Ideas:
    for tally, code in _TALLIES.items():
        yield f"{tally}-of-differences", f"found = components(subtract(*images[:2]))\n{code.format('found')}"
    counts = f"counts = [len(components(one)) for one in images[:{MOST_PICTURES}]]\n"
    yield "count-in-all", f"{counts}value = sum(counts)"
    yield "count-first-less-second", f"{counts}value = counts[0] - counts[1]"
    for name, look in _LOOKS.items():
        head = f"first, *others = [{look} for one in images[:{MOST_PICTURES}]]\n"
        head += "gaps = [np.abs(first - other).mean() for other in others]\n"
        yield f"change-of-{name}", f"{head}value = gaps[0]"
        yield f"nearest-in-{name}", f"{head}value = gaps.index(min(gaps)) + 2"


def _defined(code: str) -> str:
    for name, definition in reversed(_DEFINITIONS.items()):
        if re.search(rf"\b{name}\b", code):
            code = f"{name} = {definition}\n{code}"
    return code


def measure(wanted: Sequence[Measurement], samples: Sequence[Sample]) -> dict[Measurement, list[Value]]:
    # OpenCV and NumPy let go of the interpreter, and the model is idle meanwhile.
    with ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), _MOST_THREADS)) as threads:
        rows = list(threads.map(partial(_measure, wanted), samples))
    return {one: [row[at] for row in rows] for at, one in enumerate(wanted)}


def _measure(wanted: Sequence[Measurement], sample: Sample) -> list[Value]:
    """Each line of a measurement is a statement, and those that begin with the same lines share their work."""
    start = {name: getattr(edit, name) for name in edit.__all__} | {"re": re, "np": np}
    start |= {"image": sample.pictures[0], "images": list(sample.pictures), "question": sample.item.question}
    after: dict[str, dict[str, Any] | None] = {"": start}

    def run(code: str) -> dict[str, Any] | None:
        if code not in after:
            earlier, _, line = code.rpartition("\n")
            after[code] = None
            if names := run(earlier):
                # A measurement that does not suit a picture is just a poor idea, whatever the fault.
                with suppress(Exception):
                    exec(_compiled(line), names := dict(names))
                    after[code] = names
        return after[code]

    with np.errstate(all="ignore"):
        return [_plain(names["value"]) if (names := run(one.code)) else None for one in wanted]


def _plain(value: Any) -> Value:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


@cache
def _compiled(line: str) -> CodeType:
    return compile(line, "<measurement>", "exec")
