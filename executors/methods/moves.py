"""The tools that a task's environment adds to every strategy that has any, as sandboxed code sees them."""

from PIL import Image

from strategy_search.executors.methods.viewport import Viewport
from strategy_search.executors.sandbox.host import ask_host
from strategy_search.executors.toolkits.edit.arguments import values

__all__ = ["act", "drag"]

# A sandbox is one episode's, and so are these.
viewport = Viewport()
picture: Image.Image | None = None
"""The world as the last move left it."""


def act(moves: str) -> None:
    """Make moves, written as the question says, and see the result."""
    _play("act", moves=str(moves))


def drag(start: tuple[float, float], end: tuple[float, float]) -> None:
    """Move what is at `start` to `end`, both (x, y) in fractions of the picture, and see the result."""
    _play("drag", start=values("start", start, "x", "y"), end=values("end", end, "x", "y"))


def _play(service: str, **arguments: object) -> None:
    global picture
    result, (picture,) = ask_host(service, **arguments)
    print(result)
    viewport.show(picture)
