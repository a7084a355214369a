"""Finds pictures that are one photo saved again: at another size, quality or brightness.

A perceptual hash alone would also match drawings that differ in one detail, and parts under a fixed camera. So near
neighbours are only suspects, and two are copies if no small patch of them differs.
"""

import io
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from strategy_search.kernel.pictures import Picture
from strategy_search.tasks.units import joined

_SIDE = 128
_WAVES = 6
# Distances between sketches, which have length 1.
_SAME, _CLOSE, _NEAR = 0.02, 0.2, 0.4
_CROWD = 16
"""So many close neighbours are a fixed camera or a template, not saves of one photo."""
_HASH_SIDE, _HASH_BITS_APART = 12, 18
_GREY = np.array([0.299, 0.587, 0.114], np.float32)

Pixels = NDArray[np.float32]


class Look(NamedTuple):
    """All that is kept of a picture to find its copies: some 8 kB."""

    thumbnail: str
    """A JPEG in base64."""
    sketch: list[float]
    """Its lowest frequencies. All zero for a picture of one colour, which is a copy of nothing."""
    hash: str
    encoding: int
    """Its size and JPEG quality, which all the pictures of one camera share."""
    is_drawn: bool
    """Lossless, and mostly of one exact colour."""


class Copies(NamedTuple):
    originals: dict[str, str]
    """For each picture that has copies, the one that stands for them all."""
    hashes: dict[str, str]
    """Of the pictures that resemble none but their copies. Only for those does a hash alone tell a copy."""


def look_of(picture: Picture) -> Look:
    """Raises BadInput for a damaged picture."""
    from imagehash import phash
    from scipy.fft import dctn

    small = picture.thumbnail(_SIDE)
    small.save(thumbnail := io.BytesIO(), "JPEG", quality=92)
    grey = small.convert("L")
    waves = dctn(np.asarray(grey.reduce(4), np.float32), norm="ortho")[:_WAVES, :_WAVES].ravel()[1:]
    sketch = waves / length if (length := np.linalg.norm(waves)) > 0.5 else waves * 0
    quality = getattr(Image.open(io.BytesIO(picture.data)), "quantization", {}).get(0, ())
    is_drawn = not quality and max(grey.histogram()) > _SIDE**2 / 8
    encoding = hash((picture.width, picture.height, *quality))
    return Look(
        b64encode(thumbnail.getvalue()).decode(), sketch.tolist(), str(phash(grey, _HASH_SIDE)), encoding, is_drawn
    )


def copies_among(looks: Mapping[str, Look]) -> Copies:
    names = sorted(name for name, look in looks.items() if any(look.sketch))
    ties = {name: {name} for name in names}
    alike, compared = {}, set()
    for name, near in _neighbours(names, looks):
        close = {other for other, distance in near.items() if distance < _CLOSE}
        alike[name] = close | {other for other in near if _bits_apart(looks[name], looks[other]) <= _HASH_BITS_APART}
        # A copy is much nearer than the usual neighbour.
        reach = max(_SAME, 0.6 * max(near.values())) if len(near) >= _CROWD else _NEAR
        for other in (other for other, distance in near.items() if distance <= reach):
            # In a crowd, what one camera wrote twice was shot twice, however alike it looks.
            is_sibling = len(close) >= _CROWD and looks[name].encoding == looks[other].encoding
            if not is_sibling and (other, name) not in compared and ties[name].isdisjoint(ties[other]):
                compared.add((name, other))
                if are_copies(looks[name], looks[other]):
                    ties[other] |= ties[name]
    roots = joined(ties)
    copied = {root for name, root in roots.items() if root != name}
    return Copies(
        {name: root for name, root in roots.items() if root in copied},
        {name: looks[name].hash for name in names if all(roots[other] == roots[name] for other in alike[name])},
    )


def matching(hashes: Sequence[str], known: Sequence[str]) -> set[str]:
    """Those of `hashes` that belong to copies of the `known` ones' pictures."""
    if not (hashes and known):
        return set()
    ours, theirs = (
        np.frombuffer(bytes.fromhex("".join(one.zfill(48) for one in some)), np.uint64).reshape(-1, 3)
        for some in (hashes, known)
    )
    words, is_found = ours.T.copy(), np.zeros(len(ours), bool)
    for other in theirs:
        is_found |= np.bitwise_count(words ^ other[:, None]).sum(0, np.uint8) <= _HASH_BITS_APART
    return {hashes[place] for place in np.flatnonzero(is_found).tolist()}


def _bits_apart(first: Look, second: Look) -> int:
    return (int(first.hash, 16) ^ int(second.hash, 16)).bit_count()


def _neighbours(names: list[str], looks: Mapping[str, Look]) -> Iterator[tuple[str, dict[str, float]]]:
    from scipy.spatial import KDTree

    if names:
        sketches = np.array([looks[name].sketch for name in names])
        distances, places = KDTree(sketches).query(sketches, _CROWD + 1, eps=2, distance_upper_bound=_NEAR)
        for own, name in enumerate(names):
            found = zip(places[own].tolist(), distances[own].tolist(), strict=True)
            yield name, {names[place]: distance for place, distance in found if place not in (own, len(names))}


def are_copies(first: Look, second: Look) -> bool:
    # A program draws one figure at several sizes, or with a line a pixel thicker, and neither is a copy.
    if first.is_drawn and second.is_drawn:
        return first.encoding == second.encoding and first.thumbnail == second.thumbnail
    return any(difference <= 1 for difference in _differences(first, second))


def _differences(first: Look, second: Look) -> Iterator[float]:
    """The worst patch's, under each way to make the two equally bright. Saving again explains up to 1."""
    import cv2

    pictures = (np.asarray(Image.open(io.BytesIO(b64decode(one.thumbnail))), np.float32) for one in (first, second))
    dark, bright = sorted(pictures, key=np.sum)
    edges = np.minimum(*(cv2.morphologyEx(one @ _GREY, cv2.MORPH_GRADIENT, np.ones((5, 5))) for one in (dark, bright)))
    # Tones are compared in even areas, or a thicker line would pass for a darker one.
    is_even = edges[::3, ::3] <= max(12, np.quantile(edges[::3, ::3], 0.3))
    for toned in _brightened(dark, dark[::3, ::3][is_even].ravel(), bright[::3, ::3][is_even].ravel()):
        error = cv2.GaussianBlur(toned.clip(0, 255) - bright, (5, 5), 1)
        grey = error @ _GREY
        tint = np.abs(cv2.GaussianBlur(error - grey[..., None], (9, 9), 2))
        worst = np.maximum(np.abs(grey), np.maximum.reduce(cv2.split(tint)) * (0.5 + edges / 150))
        # Scaling and compression blur every edge and add noise everywhere, and a change of tone magnifies both.
        noise = min(2 * np.quantile(worst[::3, ::3], 0.9), 8) + 0.15 * np.abs((toned - dark) @ _GREY)
        yield float((worst / (4 + 0.08 * edges + noise)).max())


def _brightened(picture: Pixels, before: Pixels, after: Pixels) -> Iterator[Pixels]:
    """The picture under the gain, and then under the curve, that takes the samples `before` to `after`."""
    yield picture * float(np.clip(after.mean() / max(before.mean(), 1), 1, 2))
    if (is_unclipped := after < 250).sum() > 100:
        before, after = before[is_unclipped], after[is_unclipped]
        gain, powers = float(np.clip(after.mean() / max(before.mean(), 1), 1, 2)), np.vander(before / 255, 3)
        bend = np.linalg.solve(powers.T @ powers + 5e-6 * len(before) * np.eye(3), powers.T @ (after - gain * before))
        yield (gain * picture + np.polyval(bend.astype(np.float32), picture / 255)).astype(np.float32)
