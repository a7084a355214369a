"""Amounts that turn a pointer, learnt from rings: arrays of (guess at the centre, quality, angle).

One filter slides round every ring, so each labelled picture teaches what the pointer looks like at all angles.
"""

from typing import Any

import numpy as np
from numpy.fft import irfft, rfft
from scipy.special import softmax

from strategy_search.kernel.learnt import Arrays

RING_ANGLES = 120
_WAVES, _COARSE_WAVES = 31, 13
_MOST_ITEMS, _PENALTY, _MISREAD = 400, 3.0, 1e-3
_GRID = np.arange(RING_ANGLES) / RING_ANGLES


def fit(rings: Any, targets: Any) -> Arrays:
    # One slip of the decimal point must not stretch the scale.
    ends = np.quantile(targets, [0.03, 0.97], method="nearest")
    usual = np.flatnonzero(abs(targets[:, 0] - ends.mean()) <= 0.7 * np.ptp(ends) + 1e-9)
    taken, low, high = usual[:: 1 + len(usual) // _MOST_ITEMS], targets[usual].min(), targets[usual].max()
    amounts, waves = targets[taken, 0], _waves(rings[taken])
    span, step = high - low or 1, np.diff(np.unique(targets)).min(initial=high - low or 1)
    shares, still = (amounts - (low + high) / 2) / span, waves.mean(0)
    waves = waves - still
    # At the true number of turns from the lowest amount to the highest, the rings add up when they are turned back.
    tried = np.concatenate([np.arange(0.05, 1.2, 0.005), -np.arange(0.05, 1.2, 0.005)])
    energy = np.zeros(len(tried))
    for wave in range(1, _COARSE_WAVES):
        back = np.exp(2j * np.pi * wave * np.outer(tried, shares)).astype(np.complex64)
        energy += (abs(back @ waves[..., wave].reshape(len(waves), -1)) ** 2).sum(1)
    turns = tried[energy.argmax()]
    fitted = {"still": still, "filter": np.zeros(waves.shape[2:], np.complex64), "favour": np.zeros(waves.shape[1])}
    fitted["print"] = still / (np.mean(abs(waves) ** 2, axis=0) + 1e-4)
    for _ in range(2):
        fitted |= _sharpened(fitted, waves, turns * shares, np.hypot(0.01, turns * step / span / 3))
        chances = _chances(fitted, waves)
        misses = _signed(_pointed(chances.sum(1))[0] - turns * shares)
        # The face's print shows how far the camera was turned, and the labels how far to trust that.
        terms = np.column_stack([np.ones(len(shares)), shares, _rolls(fitted, waves, chances)])
        offset, more, trust = _line(terms, misses)
        turns += np.clip(more, -0.02, 0.02)
    period = span / abs(turns)
    # A full turn is most likely a round amount, such as 10, 60 or 12.
    rounded = [one for digits in (1, 2) if abs((one := float(f"{period:.{digits}g}")) / period - 1) < 0.02]
    if rounded and period < 1.1 * (span + step):
        turns, period = turns * period / rounded[0], rounded[0]
    start = -step / 2 if low >= 0 and high < period < 1.1 * (span + step) else (low + high - period) / 2
    return fitted | {"scale": np.array([offset, trust, turns / span, (low + high) / 2, start, abs(turns) / 2])}


def predict(fitted: Arrays, rings: Any) -> Any:
    """Each amount, and the doubt of it."""
    offset, trust, slope, middle, start, reach = fitted["scale"]
    chances = _chances(fitted, waves := _waves(rings) - fitted["still"])
    # What points off the scale is more likely the pointer's tail.
    angles, sureness = _pointed(chances.sum(1) * np.where(abs(_signed(_GRID - offset)) > reach + 0.04, 0.02, 1))
    amounts = middle + (angles - offset - trust * _rolls(fitted, waves, chances)) / slope
    return np.column_stack([start + (amounts - start) % abs(1 / slope), 1 - sureness])


def _line(terms: Any, misses: Any) -> Any:
    """Pictures that were misread or mislabelled do not bend it."""
    from scipy.optimize import least_squares

    def errors(line: Any) -> Any:
        return np.r_[terms @ line - misses, 0.02 * line[2]]

    return least_squares(errors, [0, 0, 0], loss="cauchy", f_scale=0.01).x


def _rolls(fitted: Arrays, waves: Any, chances: Any) -> Any:
    """The small turn, in turns, at which each face is most like the usual one."""
    matches = np.einsum("nhqw,hqw,nh->nw", waves + fitted["still"], fitted["print"].conj(), chances.sum(2))
    tried = np.linspace(-0.045, 0.045, 91)
    scores = (matches @ np.exp(2j * np.pi * np.outer(np.arange(_WAVES), tried))).real
    return tried[scores.argmax(1)]


def _waves(rings: Any) -> Any:
    return np.stack([rfft(one.astype(np.float32), norm="forward")[..., :_WAVES] for one in rings])


def _chances(fitted: Arrays, waves: Any) -> Any:
    """Of each centre and angle together, so that the centre from which the pointer is clearest decides."""
    scores = irfft((waves * fitted["filter"].conj()).sum(2), RING_ANGLES, norm="forward")
    return softmax(scores + fitted["favour"][:, None], axis=(1, 2))


def _sharpened(fitted: Arrays, waves: Any, angles: Any, width: float) -> Arrays:
    from scipy.optimize import minimize

    nearness = np.exp(-0.5 * (_signed(_GRID - angles[:, None]) / width) ** 2)[:, None]
    centres, shape = len(fitted["favour"]), fitted["filter"].shape

    def unpacked(flat: Any) -> Arrays:
        return {"favour": flat[:centres], "filter": flat[centres:].astype(np.float32).view(np.complex64).reshape(shape)}

    def loss(flat: Any) -> tuple[float, Any]:
        chances = _chances(unpacked(flat), waves)
        right = (chances * nearness).sum((1, 2), keepdims=True)
        pulls = chances * (right - nearness) / (right + _MISREAD)
        turned = rfft(pulls.astype(np.float32))[:, :, None, : shape[1]]
        slope = 2 * (waves * turned.conj()).sum((0, 1)).view(np.float32).ravel()
        drawn = _PENALTY * flat
        return drawn @ flat - np.log(right + _MISREAD).sum(), np.r_[pulls.sum((0, 2)), slope] + 2 * drawn

    first = np.r_[fitted["favour"], fitted["filter"].view(np.float32).ravel()]
    return unpacked(minimize(loss, first, jac=True, method="L-BFGS-B", options={"maxiter": 20}).x)


def _pointed(chances: Any) -> tuple[Any, Any]:
    """The mean angle round the likeliest, in turns, and the chance that lies close by."""
    likeliest = _GRID[chances.argmax(1)]
    apart = _signed(_GRID - likeliest[:, None])
    near = chances * (abs(apart) < 0.05)
    shift = (near * apart).sum(1) / near.sum(1)
    return likeliest + shift, (chances * np.exp(-0.5 * ((apart - shift[:, None]) / 0.015) ** 2)).sum(1)


def _signed(turns: Any) -> Any:
    return (turns + 0.5) % 1 - 0.5
