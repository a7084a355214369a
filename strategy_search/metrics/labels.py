"""Metrics for answers drawn from a known set: a class name, all the labels that apply, or an ordering of letters."""

import re

from strategy_search.kernel.item import Item
from strategy_search.metrics.denials import without_ruled_out
from strategy_search.metrics.exact import Exact
from strategy_search.metrics.metric import Grade, RuleMetric
from strategy_search.metrics.phrases import normalise, quoted
from strategy_search.metrics.reading import announced, answer_text, plain, read_one, sentences, whole_answer
from strategy_search.metrics.truth import TRUTH

NONE = "none"
_NOTHING = {NONE, "nothing", "no labels", "none of these", "none of them", "none apply", "neither"}
_BETWEEN = re.compile(r"[,;|\n\[\]{}\"]|\band\b|&", re.IGNORECASE)
_SYNONYMS = {"grey": "gray", "big": "large", "tiny": "small"}
_PAIR = re.compile(r"(?<!\w)(\d{1,2})[^\w\n]{1,8}(?:[a-z]{1,10} ){0,4}[*(]{0,2}([A-Z])\b")


class Label(RuleMetric):
    """Right when the gold is the one label of `details["labels"]` that the reply names. Without labels, exact match."""

    name = "label"
    instruction = "Answer with one word, name or number."

    def compare(self, item: Item, reply: str) -> Grade:
        labels = item.details.get("labels")
        if not isinstance(labels, list):
            if normalise(item.answer) in TRUTH:
                reply = {"0": "no", "1": "yes"}.get(normalise(answer_text(reply)), reply)
            return Exact().compare(item, reply)
        names = {normalise(str(label)): normalise(str(label)) for label in labels}
        names |= {synonym: name for synonym, name in _SYNONYMS.items() if name in names and synonym not in names}
        given = quoted(item.question, names)

        def mentions(passage: str) -> set[str]:
            found = quoted(passage, names)
            # In "the red bus hits the blue car", red may be the question's. In "red or blue" it is a second guess.
            return found if re.search(r"\b(?:or|and)\b|,", passage) else (found - given) or found

        def prepare(text: str) -> str:
            return without_ruled_out(text, "(?!)", item.question, names)

        label = read_one(reply, mentions, also=_bare_opening, prepare=prepare)
        return Grade(float(label == normalise(item.answer)), label)

    def compare_value(self, item: Item, value: str) -> Grade:
        return Exact().compare_value(item, value)


class LabelSet(RuleMetric):
    """Right when the reply names each of the gold's labels, and no other."""

    instruction = f'Answer with every label that applies, separated by commas, or with "{NONE}".'
    name = "labels"

    def compare(self, item: Item, reply: str) -> Grade:
        text = plain(whole_answer(reply))
        if not (text := next(announced(text), text).strip()):
            return Grade(0.0, None)
        said, gold = _labels(text), _labels(item.answer)
        errors = {"Missing": gold - said, "Wrongly named": said - gold}
        feedback = " ".join(f"{what}: {', '.join(sorted(labels))}." for what, labels in errors.items() if labels)
        return Grade(float(said == gold), ", ".join(sorted(said)) or NONE, feedback)


class LetterSequence(RuleMetric):
    """Letters in order, written as DACB, as "D, A, C, B" or as "1 - D, 2 - A, ...". All must be right."""

    name = "sequence"
    instruction = "Answer with the letters in order, as one word."

    def compare(self, item: Item, reply: str) -> Grade:
        length = len(item.answer)
        run = re.compile(
            rf"(?<!\b[A-Z] )(?<!\b[A-Z], )\b[A-Z](?:(?:,? (?:and )?|[,-])?[A-Z]){{{length - 1}}}\b(?!,? ?[A-Z]\b)"
        )

        def mentions(passage: str) -> set[str]:
            if re.fullmatch(rf"[a-z]{{{length}}}", bare := re.sub(r"\W", "", passage)):
                return {bare.upper()}
            if runs := {re.sub("[^A-Z]", "", found) for found in run.findall(passage)}:
                return runs
            pairs = sorted({(int(number), letter) for number, letter in _PAIR.findall(passage)})
            is_complete = [number for number, _ in pairs] == list(range(1, length + 1))
            return {"".join(letter for _, letter in pairs)} if is_complete else set()

        letters = read_one(reply, mentions, also=_bare_opening)
        return Grade(float(letters == item.answer.upper()), letters)

    def fault(self, item: Item) -> str | None:
        if re.fullmatch("[A-Za-z]{2,26}", item.answer):
            return None
        return f"the answer {item.answer[:60]!r} is not a run of letters such as DACB"


def _bare_opening(text: str) -> str:
    """A word or two that open the reply, when prose follows and not more guesses."""
    parts = sentences(text)
    return parts[0] if len(parts) > 1 and len(parts[0].split()) <= 2 < len(parts[1].split()) else ""


def _labels(text: str) -> set[str]:
    return {normalise(part.strip(" '-*").replace("_", " ")) for part in _BETWEEN.split(text)} - _NOTHING - {""}
