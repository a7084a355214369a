"""What an export remembers of its task, so that new pictures are asked about, and answered, as the scored ones were."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, Self

from pydantic import ConfigDict, Field, JsonValue, ValidationError

from strategy_search.budget.money import MAX_BUDGET_USD
from strategy_search.config import Config
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy
from strategy_search.metrics.choice import Choice, options_of, read_choice
from strategy_search.metrics.exact import Exact
from strategy_search.metrics.labels import Label
from strategy_search.metrics.literals import objects_in
from strategy_search.metrics.numbers import read_number
from strategy_search.metrics.phrases import normalise
from strategy_search.metrics.reading import answer_text, tagged, whole_answer
from strategy_search.tasks.choices import offering, without_offer

_NUMERIC_METRICS = ("number", "smape", "mae", "mse")


class Reading(NamedTuple):
    answer: str | None
    problem: str = ""
    """Why there is no answer."""


class Remembered(Frozen):
    """The part of a provenance that says what was asked, and of whom. It is empty unless a search exported it."""

    model_config = ConfigDict(extra="ignore")

    question: str | None = None
    choices: tuple[str, ...] = ()
    pictures: int | None = None
    metric: str = ""
    models: dict[str, dict[str, JsonValue]] = {}
    cost_per_item_usd: Decimal | None = Field(None, ge=0, le=MAX_BUDGET_USD)

    @classmethod
    def of(cls, strategy: Strategy) -> Self:
        try:
            return cls.model_validate(strategy.provenance or {})
        except ValidationError:
            return cls()

    def cost_under(self, config: Config) -> Decimal | None:
        """What an answer was measured to cost, if that was with this config's models."""
        now = config.models(proposing=False, judging=False)
        is_same = all(self.models.get(role, {}).get("model") == model.model for role, model in now.items())
        return self.cost_per_item_usd if is_same else None

    def fill_in(self, question: str | None, choices: Sequence[str]) -> tuple[str | None, Sequence[str]]:
        """The question as its user would write it, and those of the choices that `complete` will not supply."""
        bare, listed = without_offer(self.question or "")
        if question is None or question == self.question:
            question = bare or None
        return question, () if question == bare and set(choices) == set(listed) else choices

    def complete(self, item: Item) -> Item:
        """An item that asks the remembered question, and has no choices of its own, gets the remembered ones."""
        bare, listed = without_offer(self.question or "")
        if item.choices or item.question not in (bare, self.question):
            return item
        if listed:
            return offering(item.model_copy(update={"question": bare}), listed)
        return item.model_copy(update={"choices": self.choices})

    def read(self, item: Item, episode: Episode) -> Reading:
        """In the task's own terms: an option's text, a class's name or a number. A reply that names none has none."""
        if (said := as_written(episode, keeps_fields=self.metric == "fields" or ":" in self.metric)).answer is None:
            return said
        if item.choices:
            options = options_of(item)
            answer = options.get(read_choice(episode.reply, options, item.question) or "")
        elif classes := {normalise(name): name for name in classes_of(item)}:
            metric = Exact() if all(len(name) == 1 for name in classes) else Label()
            # The gold says only what kind of answer to look for.
            named = metric.compare(item.model_copy(update={"answer": min(classes)}), episode.reply).answer
            answer = classes.get(named or "")
        elif self.metric in _NUMERIC_METRICS and item.question == self.question:
            number = read_number(episode.reply, item.question)
            return said if number is None else Reading(f"{number:f}")
        else:
            return said
        return Reading(answer, "" if answer else f"the reply names no single one of the choices: {said.answer!r:.200}")


def as_written(episode: Episode, keeps_fields: bool = False) -> Reading:
    """Unless the task wants objects, one with a field called "answer" is only a wrapper."""
    text = whole_answer(episode.reply)
    if not keeps_fields and any("answer" in key.casefold() for found in objects_in(text) for key in found):
        text = answer_text(episode.reply)
    # Outside tags, a full stop belongs to the sentence and not to the answer.
    answer = text.removesuffix("" if tagged(episode.reply) else ".") or None
    return Reading(answer, episode.problem or ("" if answer else "the model's reply holds no answer"))


def classes_of(item: Item) -> Sequence[str]:
    """Its choices, or the names that its question lists where letters could not stand for them."""
    listed = item.details.get("labels")
    return item.choices or (list(map(str, listed)) if isinstance(listed, Sequence) else ())


def answer_kind(config: Config, has_options: bool) -> str:
    """What to tell the model where no metric says. An export has its own words frozen."""
    given = config.task.instruction
    return given.strip() if given is not None else Choice.instruction if has_options else ""


def takes_one_picture(strategy: Strategy) -> bool:
    if (remembered := Remembered.of(strategy)).pictures is not None:
        return remembered.pictures == 1
    return set(re.findall(r"\bimage(?:s|_\d+)\b", strategy.opening)) == {"image_1"}
