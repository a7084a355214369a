"""What is believed of the abilities before their own episodes, and how the run's results correct that belief.

A candidate's ability is a share of its parent's lead, plus a step of its own. Its steps in the different layers are
correlated. The spread of the steps, the share and the correlations are each weighed on a grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from strategy_search.selection.scoreboard import Floats

FIELD_SD = 2.0
"""The doubt about the ability that all candidates have in common."""
OTHER_REASONER_SD, DRAFT_SD = 1.2, 0.4
"""The doubt about how much another reasoner, or draft pictures, change that."""
DRIFT_SD = 0.2
"""The doubt about how much better than its parent the average child is."""
SPREADS = np.geomspace(0.17, 2.1, 5)
SPREAD_LOG_ODDS = -(np.linspace(-1.36, 1.36, 5) ** 2)
"""Those in the middle are the likeliest beforehand."""
CHANCES = {
    "inheritance": {0.0: 0.5, 1.0: 0.5},
    "draft_agreement": {0.0: 0.3, 0.6: 0.3, 0.9: 0.4},
    "reasoner_agreement": {0.0: 0.3, 0.5: 0.4, 0.9: 0.3},
}
"""The values that are weighed, and their chances beforehand."""
_LEAST_INFORMATION = 1e-3


@dataclass(frozen=True)
class Prior:
    parents: tuple[int | None, ...]
    """Each candidate's parent, which comes before it."""
    reasoners: int
    has_draft: bool
    spread: float
    inheritance: float
    draft_agreement: float
    reasoner_agreement: float

    @classmethod
    def beforehand(cls, parents: Sequence[int | None], reasoners: int = 1, has_draft: bool = False) -> Self:
        means = {name: sum(value * chance for value, chance in grid.items()) for name, grid in CHANCES.items()}
        return cls(tuple(parents), reasoners, has_draft, spread=1, **means)

    @cached_property
    def descent(self) -> Floats:
        """How much of each candidate's step (a column) is in each candidate's ability (a row)."""
        descent = np.eye(len(self.parents))
        for row, parent in enumerate(self.parents):
            if parent is not None:
                descent[row] += self.inheritance * descent[parent]
        return descent

    @cached_property
    def correlations(self) -> Floats:
        """Between layers. Drafts are shown to the first reasoner, and tell of the others through it."""
        layers = np.full((self.reasoners + self.has_draft,) * 2, self.reasoner_agreement)
        layers.flat[:: len(layers) + 1] = 1
        if self.has_draft:
            layers[-1, :-1] = layers[:-1, -1] = self.draft_agreement * layers[0, :-1]
        return layers

    def covariance(self, stretches: Floats | float = 1) -> Floats:
        """Of all abilities, layer within candidate. `stretches` multiply the variances of the candidates' steps."""
        drift = DRIFT_SD * self.descent[:, 1:].sum(axis=1)
        steps = (self.descent * (stretches * self.spread**2)) @ self.descent.T
        return np.asarray(np.kron(steps + drift[:, None] * drift, self.correlations) + self._levels)

    def learnt(self, information: Floats, evidence: Floats) -> Self:
        """With the posterior mean of each setting, given a normal likelihood of the abilities in its natural form.

        Each setting is weighed together with the spread, while the others stay as they were.
        """
        noise = np.asarray(np.linalg.inv(information + _LEAST_INFORMATION * np.eye(len(evidence))), np.float64)
        estimates, means, spreads = noise @ evidence, {}, []
        for name, covariances in _alternatives(self).items():
            values, chances = np.array(list(CHANCES[name].items())).T
            log_odds = _log_density(estimates, noise, covariances) + SPREAD_LOG_ODDS
            odds = np.exp(log_odds - log_odds.max()) * chances[:, None]
            means[name] = float(odds.sum(axis=1) @ values / odds.sum())
            spreads.append(float(odds.sum(axis=0) @ SPREADS / odds.sum()))
        return self.but(spread=sum(spreads) / len(spreads), **means)

    def but(self, **settings: Any) -> Self:
        return replace(self, **settings)

    @cached_property
    def _levels(self) -> Floats:
        """The covariance of what all candidates have in common."""
        shifts = [0, *[OTHER_REASONER_SD] * (self.reasoners - 1), *[DRAFT_SD] * self.has_draft]
        return np.tile(FIELD_SD**2 + np.diag(np.square(shifts)), (len(self.parents),) * 2)


@lru_cache(maxsize=2)
def _alternatives(prior: Prior) -> dict[str, Floats]:
    """For each setting that matters, the covariance under each of its values and each spread."""
    matters = any(prior.parents), prior.has_draft, prior.reasoners > 1
    names = [name for name, is_open in zip(CHANCES, matters, strict=True) if is_open] or ["inheritance"]

    def by_spread(other: Prior) -> Floats:
        common = other.covariance(stretches=0)
        return np.asarray(common + (other.covariance() - common) * (SPREADS[:, None, None] / other.spread) ** 2)

    return {name: np.array([by_spread(prior.but(**{name: value})) for value in CHANCES[name]]) for name in names}


def _log_density(values: Floats, noise: Floats, covariances: Floats) -> Floats:
    """Of centred normals, up to a constant. A border of the values makes one factorisation give both terms."""
    bordered = np.empty((*covariances.shape[:-2], len(values) + 1, len(values) + 1))
    np.add(covariances, noise, out=bordered[..., :-1, :-1])
    bordered[..., -1, :] = bordered[..., -1] = np.append(values, 1e12)
    factors = np.linalg.cholesky(bordered)
    spreads = np.log(factors.diagonal(axis1=-2, axis2=-1)[..., :-1]).sum(axis=-1)
    return np.asarray(-spreads - (factors[..., -1, :-1] ** 2).sum(axis=-1) / 2)
