"""What an export remembers of its task, so that new pictures are asked about, and answered, as the scored ones were."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Self

from pydantic import ConfigDict, Field, JsonValue, ValidationError

from strategy_search.budget.money import MAX_BUDGET_USD
from strategy_search.config import Config
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy
from strategy_search.metrics import Form, Parsed, is_builtin
from strategy_search.metrics.choice import Choice
from strategy_search.metrics.fields import is_object
from strategy_search.metrics.reading import whole_answer
from strategy_search.metrics.values import is_blank
from strategy_search.tasks.choices import offering, without_offer


class _Test(Frozen):
    model_config = ConfigDict(extra="ignore")

    code_share: float | None = None


class Remembered(Frozen):
    """The part of a provenance that says what was asked, and of whom. It is empty unless a search exported it."""

    model_config = ConfigDict(extra="ignore")

    question: str | None = None
    choices: tuple[str, ...] = ()
    pictures: int | None = None
    metric: str = ""
    tolerance: float = Field(0, ge=0)
    form: Form | None = None
    test: _Test | None = None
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

    def read(self, item: Item, episode: Episode) -> Parsed:
        """In the task's own terms. Another question's answer may have any form, but "None" needs a person's check."""
        if episode.problem:
            return Parsed(None, episode.problem)
        is_the_tasks = self.metric and self.question in (None, item.question)
        form = (self.form or Form.of(self.metric)) if is_the_tasks else Form(may_be_blank=True)
        if is_the_tasks and not is_builtin(self.metric) and is_object(whole_answer(episode.reply)):
            # The user's own metric was given it whole, even with a field called "answer".
            form = Form(kind="object")
        read = form.parse(item, episode.reply, episode.is_final)
        if read.answer and is_blank(read.answer) and not (is_the_tasks or read.choice or classes_of(item)):
            return read._replace(problem=f"{read.answer!r} may stand for no answer: give choices if it is one of them")
        return read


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
