"""Multiple choice. The gold and the reply may each give an option by its letter or by its text."""

import re
from string import ascii_uppercase

from strategy_search.kernel.item import Item
from strategy_search.metrics.denials import without_ruled_out
from strategy_search.metrics.letters import chosen_label, letters_in
from strategy_search.metrics.metric import Grade, RuleMetric
from strategy_search.metrics.numerals import parse_number
from strategy_search.metrics.phrases import normalise, quoted
from strategy_search.metrics.reading import answer_text, read_one
from strategy_search.metrics.truth import ANY_TRUTH, read_truth
from strategy_search.metrics.values import is_same

_LABEL = re.compile(r"(?<![^\s,;])(?:\(([A-Z])\)|([A-Z])(?:[:\uff1a)]|\.(?=\s)))")
_BARE_LABEL = re.compile(r"[(\[*\"'` ]{0,4}([A-Za-z])[)\].:*\"'` ]{0,4}")
_LABELLED = re.compile(r"\(?([A-Z])[.):] (.+)", re.DOTALL)


class Choice(RuleMetric):
    name = "choice"
    instruction = "Answer with the letter of the right option."

    def compare(self, item: Item, reply: str) -> Grade:
        return _graded(item, read_choice(reply, options_of(item), item.question))

    def compare_value(self, item: Item, value: str) -> Grade:
        return _graded(item, option_named(value, item))

    def fault(self, item: Item) -> str | None:
        if gold_letter(item) is not None:
            return None
        return f"the answer {item.answer[:60]!r} is neither the letter nor the text of one of the choices"


def _graded(item: Item, letter: str | None) -> Grade:
    if letter is None:
        return Grade(0.0, None, "No single option could be read.")
    return Grade(float(letter == gold_letter(item)), letter)


def option_named(value: str, item: Item) -> str | None:
    """The letter of the option that a bare value is. An option's text goes before a letter."""
    options = options_of(item)
    named = (letter for same in (str.__eq__, is_same) for letter, text in options.items() if text and same(value, text))
    return next(named, None) or gold_letter(item.model_copy(update={"answer": value}))


def options_of(item: Item) -> dict[str, str]:
    """Text by letter: the item's choices, or else the run of labels A, B, ... that is written into its question."""
    if item.choices:
        return dict(zip(ascii_uppercase, item.choices, strict=False))
    run: list[re.Match[str]] = []
    for label in _LABEL.finditer(item.question):
        place = ascii_uppercase.index(label[1] or label[2])
        if place == 0:
            run = [label]
        elif place == len(run):
            run.append(label)
    if len(run) < 2:
        return {}
    ends = [label.start() for label in run[1:]] + [len(item.question)]
    texts = (item.question[label.end() : end].strip().partition("\n")[0] for label, end in zip(run, ends, strict=True))
    return {letter: text.strip(" ,;") for letter, text in zip(ascii_uppercase, texts, strict=False)}


def gold_letter(item: Item) -> str | None:
    options, gold = options_of(item), item.answer.strip()
    # With no options in writing, they are drawn in the picture and any letter may be one.
    letters = options or ascii_uppercase
    label = bare[1] if (bare := _BARE_LABEL.fullmatch(gold)) else None
    if label and label in letters:
        return label
    for spelling in (str, normalise):
        for letter, text in options.items():
            if spelling(text) == spelling(gold):
                return letter
    if (both := _LABELLED.fullmatch(gold)) and normalise(options.get(both[1], "")) == normalise(both[2]):
        return both[1]
    return label.upper() if label and label.upper() in letters else None


def read_choice(reply: str, options: dict[str, str], question: str = "") -> str | None:
    letters = options or ascii_uppercase
    by_text = {normalise(text): letter for letter, text in reversed(options.items())}
    quotable = {text: letter for text, letter in by_text.items() if len(text) > 1 or text.isdigit()}
    by_value = {value: letter for letter, text in options.items() if (value := parse_number(text)) is not None}

    def mentions(passage: str) -> set[str]:
        if (bare := _BARE_LABEL.fullmatch(passage)) and bare[1] in letters:
            return {bare[1]}
        if passage and (whole := by_text.get(normalise(passage))):
            return {whole}
        if by_value and (value := parse_number(passage.removesuffix("."))) is not None:
            return {by_value[value]} if value in by_value else set()
        if (both := _LABELLED.fullmatch(passage)) and by_text.get(normalise(both[2])) == both[1]:
            return {both[1]}
        labels, texts = letters_in(passage, letters), quoted(passage, quotable)
        # An option's own text may hold letters: "B is closer than A" quotes the option "B is closer".
        if len(texts) == 1 and letters_in(options[min(texts)], letters) and not re.search(r"\bor\b|\([A-Z]\)", passage):
            return texts
        return labels or texts

    def prepare(text: str) -> str:
        return without_ruled_out(text, "[A-Z]", stem, quotable)

    # The options' own words, such as "not visible", do not make a question ask for what is wrong.
    stem = question.rpartition(options["A"])[0] if options.get("A") and _LABEL.search(question) else ""
    stem = stem or question
    letter = read_one(reply, mentions, also=chosen_label, prepare=prepare)
    by_truth = {ANY_TRUTH.get(text): letter for text, letter in by_text.items()}
    if letter is None and by_truth.keys() == {True, False} and not letters_in(answer_text(reply), letters):
        return by_truth.get(read_truth(reply))
    return letter
