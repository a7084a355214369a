"""The `draw` toolkit, after Vision-Augmented Prompting, as sandboxed code sees it.

`check_drawing` makes two paid calls, three times at most. Nothing stops a reasoner from computing its answer, so read
the traces before crediting a gain to the drawing.
"""

import math
from collections.abc import Sequence
from typing import Any

from strategy_search.executors.methods.draw.pens import PENS, Limits
from strategy_search.executors.methods.viewport import Viewport
from strategy_search.executors.sandbox.host import ask_host, link, render
from strategy_search.executors.toolkits.edit.arguments import choice, number

__all__ = ["plan_drawing", "end_step", "check_drawing", "redraw"]  # noqa: RUF022 - the order in which they are used

MAX_REDRAWS = 2


class _Drawing:
    def __init__(self, tool: str, steps: Sequence[dict[str, str]], limits: Limits | None) -> None:
        self.tool, self.steps, self.limits = tool, steps, limits
        self.pen, self.picture = PENS[tool](limits)
        self.done = 0
        self.seen = render(self.picture())


# A sandbox is one episode's, and so are these.
_drawings: list[_Drawing] = []
_viewport = Viewport()


def plan_drawing(
    tool: str, steps: Sequence[dict[str, str]], limits: Sequence[float] | None = None, max_steps: int = 4
) -> Any:
    """Start a canvas that lasts across turns, and return its pen. `steps` is the plan: up to `max_steps` of
    {"draw": what to add, "think": what to read off it}. `limits` is (x_min, x_max, y_min, y_max), drawn to equal
    scale. The tool "matplotlib" gives an Axes (draw on it, not with plt). "turtle" gives a turtle with goto, forward,
    left, right, setheading, circle, penup, pendown, color, pensize, dot and write.

    With a generator: "generator", for real scenes, gives a pen whose paint(prompt) has the image model draw."""
    most = round(number("max_steps", max_steps, 1, 50))
    if not isinstance(steps, list | tuple) or not all(isinstance(step, dict) and "draw" in step for step in steps):
        raise ValueError('steps must be a list such as [{"draw": "the two circles", "think": "where they cross"}]')
    if not 1 <= len(steps) <= most:
        raise ValueError(f"plan from 1 to {most} steps, not {len(steps)}")
    return _start(choice("tool", tool, *PENS), list(steps), None if limits is None else _limits(limits))


def end_step() -> None:
    """Finish a step of the plan, and see the canvas so far."""
    drawing = _current()
    if drawing.done == len(drawing.steps):
        raise ValueError(f"all {drawing.done} steps of the plan are used: check_drawing(), redraw() or answer")
    step, drawing.done = drawing.steps[drawing.done], drawing.done + 1
    _show(drawing)
    print(f"Step {drawing.done} of {len(drawing.steps)} is drawn. Think about: {step.get('think', 'what it shows')}")
    if drawing.done < len(drawing.steps):
        print(f"Next, draw: {drawing.steps[drawing.done]['draw']}")


def check_drawing() -> None:
    """Have the canvas described by a reader who has not seen the problem, and that description checked against the
    problem. Prints both. It takes two model calls."""
    report, _ = ask_host("check_drawing", _current().picture())
    print(report)


def redraw() -> Any:
    """Wipe the canvas to go through the same plan again, and return the new pen. Allowed twice."""
    drawing = _current()
    return _start(drawing.tool, drawing.steps, drawing.limits)


def _start(tool: str, steps: Sequence[dict[str, str]], limits: Limits | None) -> Any:
    # A canvas with no finished step is a false start, such as code that raised, and does not count.
    _drawings[:] = [drawing for drawing in _drawings if drawing.done]
    if len(_drawings) > MAX_REDRAWS:
        raise ValueError(f"the canvas may be started again {MAX_REDRAWS} times: answer from what you have")
    _drawings.append(_Drawing(tool, steps, limits))
    link.after_block = _show_if_changed
    return _drawings[-1].pen


def _show(drawing: _Drawing) -> None:
    drawing.seen = render(drawing.picture())
    _viewport.show(drawing.seen)


def _show_if_changed() -> None:
    """The method is to reason from the canvas, so it is shown also where the code drew and did not end a step."""
    if _drawings and render(_current().picture()).tobytes() != _current().seen.tobytes():
        _show(_current())


def _current() -> _Drawing:
    if not _drawings:
        raise ValueError("there is no canvas: call plan_drawing first")
    return _drawings[-1]


def _limits(given: Any) -> Limits:
    try:
        left, right, bottom, top = map(float, given)
        if left < right and bottom < top and math.isfinite(right - left + top - bottom):
            return left, right, bottom, top
    except (TypeError, ValueError):
        pass
    raise ValueError(f"limits must be (x_min, x_max, y_min, y_max), each minimum below its maximum, not {given!r}")
