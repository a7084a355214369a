"""The keyless proposer's search space: up to three `edit` steps, and their parameters."""

from dataclasses import dataclass, field
from typing import Any, Self

from optuna import Trial
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from PIL import Image

from strategy_search.executors.toolkits import edit
from strategy_search.executors.toolkits.colours import HUES
from strategy_search.kernel.strategy import Strategy

MAX_STEPS = 3
_COLOUR = CategoricalDistribution([*HUES, "vivid", "black"])
_PLACE = FloatDistribution(0.25, 0.75, step=0.25)

STEPS: dict[str, dict[str, BaseDistribution]] = {
    "crop_to_colour": {"colour": _COLOUR, "margin": FloatDistribution(-0.1, 0.5, step=0.05)},
    "trim": {"margin": FloatDistribution(0, 0.3, step=0.05)},
    "zoom": {"factor": FloatDistribution(1.5, 4, step=0.5), "x": _PLACE, "y": _PLACE},
    "pad": {"margin": FloatDistribution(0, 0.5, step=0.1)},
    "isolate_colour": {"colours": _COLOUR},
    "remove_colour": {"colour": _COLOUR},
    "rotate": {"degrees": CategoricalDistribution([90, 180, 270])},
    "flip": {"direction": CategoricalDistribution(["horizontal", "vertical"])},
    "contrast": {},
    "invert": {},
    "denoise": {"strength": IntDistribution(1, 7, step=2)},
    "threshold": {},
    "close_gaps": {"size": IntDistribution(3, 23, step=4)},
    "thicken": {"size": IntDistribution(3, 9, step=2)},
}
"""Each step's parameters, in the order that its function takes them."""

# A step's parameters have the same names wherever it stands, so that what TPE learns of them carries over.
SPACE: dict[str, BaseDistribution] = {
    "steps": IntDistribution(1, MAX_STEPS),
    "show_inputs": CategoricalDistribution([False, True]),
    **{f"step_{number}": CategoricalDistribution(list(STEPS)) for number in range(1, MAX_STEPS + 1)},
    **{f"{step}.{name}": values for step, parameters in STEPS.items() for name, values in parameters.items()},
}


@dataclass(frozen=True)
class Recipe:
    steps: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    """By `step.parameter`. What is left out is for TPE to choose."""
    show_inputs: bool = False

    @classmethod
    def from_parameters(cls, parameters: dict[str, Any]) -> Self:
        steps = tuple(parameters[f"step_{number}"] for number in range(1, parameters["steps"] + 1))
        settings = {name: value for name, value in parameters.items() if "." in name}
        return cls(steps, settings, parameters["show_inputs"])

    @classmethod
    def from_trial(cls, trial: Trial) -> Self:
        for number in range(1, _suggest(trial, "steps") + 1):
            step = _suggest(trial, f"step_{number}")
            for name in STEPS[step]:
                _suggest(trial, f"{step}.{name}")
        _suggest(trial, "show_inputs")
        return cls.from_parameters(
            {name: round(value, 2) if isinstance(value, float) else value for name, value in trial.params.items()}
        )

    @property
    def parameters(self) -> dict[str, Any]:
        order = {f"step_{number}": step for number, step in enumerate(self.steps, 1)}
        settings = {name: value for name, value in self.settings.items() if name.partition(".")[0] in self.steps}
        return {"steps": len(self.steps), **order, **settings, "show_inputs": self.show_inputs}

    def then(self, other: "Recipe") -> "Recipe":
        return Recipe(self.steps + other.steps, other.settings | self.settings, self.show_inputs)

    def apply(self, image: Image.Image) -> Image.Image:
        for step in self.steps:
            image = getattr(edit, step)(image, *self._arguments(step))
        return image

    def strategy(self) -> Strategy:
        calls = [f"{step}({', '.join(['image', *map(repr, self._arguments(step))])})" for step in self.steps]
        lines = ["for image in images:", *(f"    image = {call}" for call in calls), "    display(image)"]
        return Strategy(
            name="+".join(map(self._label, self.steps)),
            opening="\n".join(lines),
            show_inputs=self.show_inputs,
            toolkits=("edit",),
        )

    def _arguments(self, step: str) -> list[Any]:
        return [self.settings[f"{step}.{name}"] for name in STEPS[step]]

    def _label(self, step: str) -> str:
        if "colour" in step:
            return step.replace("colour", self._arguments(step)[0]).replace("_", "-")
        return "-".join(
            [step.replace("_", "-"), *map(str, self._arguments(step) if step in ("rotate", "flip") else ())]
        )


def _suggest(trial: Trial, name: str) -> Any:
    match SPACE[name]:
        case CategoricalDistribution(choices=choices):
            return trial.suggest_categorical(name, choices)
        case IntDistribution(low=low, high=high, step=step):
            return trial.suggest_int(name, low, high, step=step)
        case FloatDistribution() as values:
            return trial.suggest_float(name, values.low, values.high, step=values.step)
