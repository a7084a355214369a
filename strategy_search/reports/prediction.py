"""How a `predict` run ended."""

from strategy_search.kernel.frozen import Frozen


class Prediction(Frozen):
    file: str | None
    """None when the run stopped before its first answer, and an earlier file was left as it was."""
    inputs: int
    answered: int
    problems: int
    """Inputs that were tried and have no answer. The rest of `inputs` were not reached."""
    scored: int
    """Inputs that came with a right answer, and on which the recipe ran."""
    score: float | None
