"""What the reasoner has in mind: a scene, a cursor in it, and the operators' rules."""

import numpy as np

from strategy_search.executors.methods import moves
from strategy_search.executors.methods.imagine.plane import Plane
from strategy_search.executors.methods.imagine.scene import DIRECTIONS, Scene
from strategy_search.executors.toolkits.colours import Mask
from strategy_search.executors.toolkits.edit import draw, stitch
from strategy_search.executors.toolkits.environment import Point

FIRST_STEP, SHRINK, LAST_STEP = 0.2, 0.8, 0.015
MODES = {
    "full": ("move", "focus", "ignore"),
    "cursor-only": ("move",),
    "sampling": ("sample_places", "focus", "ignore"),
}


class Mind:
    def __init__(self, scene: Scene, mode: str, is_environment: bool = False) -> None:
        self.mode = mode
        self.scene = scene
        self.cursor: Point = (0.5, 0.5)
        self.region: Mask | None = None
        self._step = FIRST_STEP
        self._ignored = 0
        self._rivals: list[Point] = []
        self._surface: Mask | None = None
        self._is_environment = is_environment
        self._world_seen = moves.picture

    def catch_up(self) -> None:
        """An environment has the last word on what its scene looks like."""
        if self._is_environment and (picture := moves.picture) and picture is not self._world_seen:
            self.scene, self._world_seen = Plane(picture), picture
            self._start_afresh()

    def move(self, letter: str) -> None:
        x, y = np.clip(np.add(self.cursor, np.multiply(DIRECTIONS[letter], self._step)), 0, 1).tolist()
        if self.region is None or self.region[self.scene.pixel((x, y))[::-1]]:
            self.cursor = (x, y)
        else:
            print(f"Move {letter} would leave the region, so only the step has shrunk.")
        self._step = max(self._step * SHRINK, LAST_STEP)

    def limit_to(self, region: Mask | None) -> None:
        self.region, self._surface = region, region if region is self._surface else None
        if region is not None and not region[self.scene.pixel(self.cursor)[::-1]]:
            places = self._places()
            x, y = places[np.linalg.norm(places - self.cursor, axis=1).argmin()].tolist()
            self.cursor = (x, y)
        self._start_afresh()

    def focus(self, box: Mask | None) -> None:
        if self.scene.lifted_at:
            raise ValueError("something is in focus already: release() or ignore() it first")
        if box is None and (surface := self.scene.surface_at(self.cursor)) is not None:
            self._surface = surface
            print("That is a surface. The next object in focus will move only on it.")
        else:
            self.cursor = self.scene.lift(self.cursor, box)
            if self._surface is not None:
                self.limit_to(self._surface)
        self._start_afresh()

    def ignore(self) -> None:
        self._require_focus()
        self.scene.remove()
        self._leave_surface()
        self._ignored += 1
        self._start_afresh()

    def release(self) -> None:
        start = self._require_focus()
        self.scene.put_down(self.cursor)
        self._leave_surface()
        self._start_afresh()
        if self._is_environment and start != self.cursor:
            moves.drag(start, self.cursor)
            self.catch_up()

    def sample(self, count: int) -> None:
        """One random place, then each time the farthest from those before, so that they cover the region."""
        places = self._places()
        places = places[np.random.choice(len(places), 40 * count)]
        chosen, nearest = [0], np.full(len(places), np.inf)
        while len(chosen) < count:
            nearest = np.minimum(nearest, np.linalg.norm(places - places[chosen[-1]], axis=1))
            chosen.append(int(nearest.argmax()))
        self._rivals = [(x, y) for x, y in places[chosen].tolist()]

    def prefer(self, index: int) -> None:
        if not self._rivals:
            raise ValueError("there is no pair to choose from: call sample_places() first")
        self._rivals = [*self._rivals[2:], self._rivals[index]]
        if len(self._rivals) == 1:
            self.cursor = self._rivals.pop()

    def show(self) -> None:
        if self._rivals:
            pair = (self.scene.view(place, self.region) for place in self._rivals[:2])
            labelled = (draw(view, "dot", [(0.02, 0.06)], "black", name) for name, view in zip("12", pair, strict=True))
            moves.viewport.show(stitch(*labelled))
            print(f"Placement 1 is on the left and 2 on the right. Choices left: {len(self._rivals) - 1}.")
            return
        can_move = "move" in MODES[self.mode]
        bounds = self.region if self._surface is None else self._surface
        moves.viewport.show(self.scene.view(self.cursor, bounds, self._step if can_move else None))
        facts = ["Cursor: ({:.3f}, {:.3f}).".format(*self.cursor)]
        if can_move:
            facts.append(f"Next step: {self._step:.3f}.")
        if "focus" in MODES[self.mode]:
            held = "the outlined object" if self.scene.lifted_at else "nothing"
            facts.append(f"In focus: {held}. Ignored so far: {self._ignored}.")
        print(*facts)

    def _places(self) -> np.ndarray:
        region = np.ones(self.scene.size[::-1], bool) if self.region is None else self.region
        return np.asarray((np.argwhere(region)[:, ::-1] + 0.5) / self.scene.size)

    def _require_focus(self) -> Point:
        if (start := self.scene.lifted_at) is None:
            raise ValueError("nothing is in focus: call focus() first")
        return start

    def _leave_surface(self) -> None:
        if self._surface is not None:
            self.region = self._surface = None

    def _start_afresh(self) -> None:
        self._step, self._rivals = FIRST_STEP, []
