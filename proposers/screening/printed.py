"""Where an answer may stand among the text that OCR found, as code that sets `value` from `find_text`'s `result`."""

_ALL = 'value = "\\n".join(p["text"] for p in result)'
_PLACED = """for p in result:
    left, top, right, bottom = p["box"]
    p.update(x=(left + right) / 2, y=(top + bottom) / 2, height=bottom - top)
"""
# The piece of text that the question names: a form's label, a table's heading or a chart's category.
_KEY = f"""{_PLACED}words = set(re.findall(r"\\w+", question.lower())) - {{"a", "in", "is", "of", "on", "the", "this"}}
named = [(len("".join(words.intersection(re.findall(r"\\w+", p["text"].lower())))), p) for p in result]
key = max((pair for pair in named if pair[0]), key=lambda pair: pair[0])[1]
"""
_IN_ROW = 'abs(p["y"] - key["y"]) < 0.6 * key["height"]'
_IN_COLUMN = 'p["box"][0] < key["box"][2] and p["box"][2] > key["box"][0]'
_NEIGHBOURS = {
    "right-of": f'min((p for p in result if {_IN_ROW} and p["x"] > key["x"]), key=lambda p: p["x"])',
    "below": f'min((p for p in result if {_IN_COLUMN} and p["y"] > key["y"]), key=lambda p: p["y"])',
    "above": f'max((p for p in result if {_IN_COLUMN} and p["y"] < key["y"]), key=lambda p: p["y"])',
}
_BARS = 'bars = components(resize(image, 640), "vivid")\n'
_PICKED_BARS = {
    "tallest": 'bar = max(bars, key=lambda p: p["height"])\n',
    "shortest": 'bar = min(bars, key=lambda p: p["height"])\n',
}
# The numbers to the left of the bars are an axis, and the median slope between them forgives one that was misread.
_ON_THE_AXIS = """ticks = [p for p in result if p["x"] < bars[0]["box"][0] and re.fullmatch(r"\\d+\\.?\\d*", p["text"])]
ticks = [(p["y"], float(p["text"])) for p in ticks]
slopes = sorted((number - other) / (y - above) for y, number in ticks for above, other in ticks if y > above)
levels = sorted(number + slopes[len(slopes) // 2] * (bar["box"][1] - y) for y, number in ticks)
value = levels[len(levels) // 2]"""

VIEWS = {
    "text": _ALL,
    "largest": f'{_PLACED}value = max(result, key=lambda p: p["height"])["text"]',
    "central": f'{_PLACED}value = min(result, key=lambda p: np.hypot(p["x"] - 0.5, p["y"] - 0.5))["text"]',
    "option": f"{_ALL}\nvalue = max((choice for choice in choices if choice.lower() in value.lower()), key=len)",
    "label": f'{_KEY}value = key["text"]',
    **{f"{name}-label": f'{_KEY}value = {piece}["text"]' for name, piece in _NEIGHBOURS.items()},
    **{
        f"under-{name}-bar": f"{_PLACED}{_BARS}{pick}"
        'value = min(result, key=lambda p: np.hypot(p["x"] - bar["x"], p["y"] - bar["box"][3]))["text"]'
        for name, pick in _PICKED_BARS.items()
    },
    **{f"{name}-bar": f"{_PLACED}{_BARS}{pick}{_ON_THE_AXIS}" for name, pick in _PICKED_BARS.items()},
    "named-bar": f'{_KEY}{_BARS}bar = min(bars, key=lambda p: abs(p["x"] - key["x"]))\n{_ON_THE_AXIS}',
}
