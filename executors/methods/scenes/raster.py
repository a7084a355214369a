"""Renders Gaussians on the processor: project, sort by depth, list by tile, blend.

Rendering follows the mathematics of 3D Gaussian Splatting (Kerbl et al., 2023), on the processor. It is compiled on
first use, which takes some seconds. Loading a task renders each view once. An exported skill has no renderer.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from strategy_search.executors.methods.scenes import kernels
from strategy_search.executors.methods.scenes.eye import Doubles, Eye
from strategy_search.executors.methods.scenes.gaussians import Floats, Gaussians, Indices
from strategy_search.executors.methods.scenes.kernels import TILE
from strategy_search.executors.toolkits.colours import Mask
from strategy_search.executors.toolkits.toolkit import ToolError
from strategy_search.kernel.errors import BadInput

MAX_OVERLAPS = 200_000_000
_CHUNK = 2**16
_THREADS = min(os.cpu_count() or 1, 16)
_pool = ThreadPoolExecutor(_THREADS, "raster")


class Overcrowded(BadInput, ToolError):
    """A view that would need more memory than any sensible one does. Where code asked for it, the code is told."""


@dataclass(frozen=True)
class Splats:
    """Gaussians as one camera sees them, nearest first."""

    eye: Eye
    rows: Floats
    boxes: NDArray[np.int16]
    ids: NDArray[np.int32]
    """Which of the scene's Gaussians each one is."""

    @classmethod
    def of(cls, gaussians: Gaussians, eye: Eye, ids: Indices | None = None) -> "Splats":
        def project(first: int) -> Splats:
            chunk = tuple(_read_only(part[first : first + _CHUNK]) for part in gaussians)
            room = len(chunk[0])
            rows = np.empty((room, kernels.COLUMNS), np.float32)
            boxes, seen = np.empty((room, 4), np.int16), np.empty(room, np.int32)
            count = kernels.project(chunk, _lens(eye), first, rows, boxes, seen)
            shown = seen[:count] if ids is None else ids[seen[:count]].astype("i4")
            return cls(eye, rows[:count], boxes[:count], shown)

        return cls.merged(list(_pool.map(project, range(0, max(len(gaussians.means), 1), _CHUNK))))

    @classmethod
    def merged(cls, parts: Sequence["Splats"]) -> "Splats":
        rows, boxes, ids = map(np.concatenate, zip(*((part.rows, part.boxes, part.ids) for part in parts), strict=True))
        # Positive floats sort as their bits do. Sorting keys that end in the row is much quicker than an argsort.
        keys = rows[:, kernels.DEPTH].view(np.uint32).astype(np.int64) << 32 | np.arange(len(rows))
        keys.sort()
        return cls(parts[0].eye, rows, boxes, ids).take(keys & 0xFFFFFFFF)

    def take(self, which: Indices) -> "Splats":
        return Splats(self.eye, self.rows.take(which, axis=0), self.boxes.take(which, axis=0), self.ids[which])

    @cached_property
    def lists(self) -> tuple[Indices, NDArray[np.int32]]:
        """The tiles' lists of splats end to end, after where each list starts."""
        columns, rows = -(-self.eye.width // TILE), -(-self.eye.height // TILE)
        starts = np.zeros(rows * columns + 1, np.intp)
        kernels.list_by_tile(self.boxes, columns, starts[1:], np.empty(0, np.int32))
        if (starts := starts.cumsum())[-1] > MAX_OVERLAPS:
            raise Overcrowded(
                "too many large Gaussians overlap in this view: move the camera, or make its picture smaller"
            )
        members = np.empty(starts[-1], np.int32)
        kernels.list_by_tile(self.boxes, columns, starts.copy(), members)
        return starts, members

    @property
    def tiles(self) -> Indices:
        """Those that any splat reaches."""
        return np.flatnonzero(np.diff(self.lists[0]))

    def within(self, tiles: Indices) -> "Splats":
        starts, members = self.lists
        reaching = np.zeros(len(self.ids), bool)
        for tile in tiles:
            reaching[members[starts[tile] : starts[tile + 1]]] = True
        return self.take(np.flatnonzero(reaching))

    def votes(self, voters: Mask, least: float, last: float) -> NDArray[np.int32]:
        """For each splat. See `kernels.vote`."""
        votes = np.zeros(len(self.ids), np.int32)
        kernels.vote(self.rows, self.boxes, *self.lists, np.array(voters, order="C"), least, last, votes)
        return votes


@dataclass(frozen=True)
class Frame:
    splats: Splats
    pixels: NDArray[np.uint8]
    front: NDArray[np.int32]
    """The Gaussian that each pixel shows, or -1 where it is mostly empty."""

    def redrawn(self, gone: Splats, added: Splats) -> "Frame":
        """With some Gaussians taken out and others put in. Only the tiles that these reach are drawn again, so the
        result has only those tiles' splats."""
        tiles = np.union1d(gone.tiles, added.tiles)
        near = self.splats.within(tiles)
        kept = near.take(np.flatnonzero(~np.isin(near.ids, gone.ids, kind="table")))
        return _drawn(Splats.merged([kept, added]), tiles, self.pixels.copy(), self.front.copy())


def render(gaussians: Gaussians, eye: Eye) -> Frame:
    splats, size = Splats.of(gaussians, eye), (eye.height, eye.width)
    return _drawn(splats, splats.tiles, np.full((*size, 3), 255, np.uint8), np.full(size, -1, np.int32))


def surface(gaussians: Gaussians, frame: Frame) -> Doubles:
    """The point that each pixel shows. It is not a number where the picture is empty."""
    points = np.full((*frame.front.shape, 3), np.nan)
    means, scales, rotations, _, _ = map(_read_only, gaussians)
    kernels.meet(means, scales, rotations, _lens(frame.splats.eye), frame.front, points)
    return points


def _lens(eye: Eye) -> Doubles:
    return np.array([*eye.position, *eye.axes.ravel(), eye.focal, eye.width, eye.height, eye.near])


def _drawn(splats: Splats, tiles: Indices, pixels: NDArray[np.uint8], front: NDArray[np.int32]) -> Frame:
    found = np.full_like(front, -2)
    lists, shares = splats.lists, [tiles[first :: 4 * _THREADS].copy() for first in range(4 * _THREADS)]
    list(_pool.map(lambda share: kernels.blend(splats.rows, splats.boxes, *lists, share, pixels, found), shares))
    front[found == -1] = -1
    front[found >= 0] = splats.ids[found[found >= 0]]
    return Frame(splats, pixels, front)


def _read_only(array: Floats) -> Floats:
    """A shared scene is read-only, and numba would compile again for one that is not."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view
