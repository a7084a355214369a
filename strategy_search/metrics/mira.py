"""MIRA's three steps: the answer tags, then patterns, then a model judge."""

import re

from strategy_search.kernel.item import Item
from strategy_search.metrics.exact import Exact
from strategy_search.metrics.judge import ask_for_verdict
from strategy_search.metrics.metric import AskJudge, Grade, Metric
from strategy_search.metrics.phrases import normalise, quoted
from strategy_search.metrics.reading import announced, answer_text, final_value
from strategy_search.metrics.values import is_quantity

_COLOURS = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white", "gray")


class Mira(Metric):
    """The judge is asked only where rules cannot settle it: nothing was read, or the gold has many spellings."""

    name = "mira"
    uses_judge = True
    instruction = "Answer in the format that the question asks for."

    async def grade(self, item: Item, reply: str, judge: AskJudge, is_final: bool = False) -> Grade:
        text = final_value(reply) if is_final else answer_text(reply)
        if not text:
            return Grade(0.0, None)
        if "colour" in item.details:
            grade, has_one_spelling = _colour_and_number(item, next(announced(text), text)), True
        else:
            grade = await Exact().grade(item, reply, judge, is_final)
            has_one_spelling = is_quantity(item.answer) or len(item.answer) == 1
        if grade.score or (has_one_spelling and grade.answer is not None):
            return grade
        is_correct, reason = await ask_for_verdict(item, text, judge)
        return Grade(float(is_correct), normalise(item.answer) if is_correct else grade.answer, reason)


def _colour_and_number(item: Item, text: str) -> Grade:
    """`rolling_dice_two` wants a colour and, as its last integer, a sum."""
    gold = normalise(str(item.details["colour"]))
    colours = quoted(text, {colour: colour for colour in (*_COLOURS, gold)})
    numbers = re.findall(r"\d+", text)
    if len(colours) != 1 or not numbers or re.search(r"\bor\b", text):
        return Grade(0.0, None)
    answer = f"{colours.pop()},{numbers[-1][:30]}"
    return Grade(float(answer == normalise(item.answer)), answer)
