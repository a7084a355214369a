"""A free idea for answers that are printed in the picture: `choose` among what OCR finds, for each field."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from textwrap import indent

from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.framing import Setup, pin
from strategy_search.executors.workbench import Workbench, all_settled
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.ideas import Found
from strategy_search.proposers.screening.samples import Sample, few_questions

_GLANCE, _PRINTED_SHARE = 4, 0.3
_MOST_FIELDS, _MOST_FORMS, _LONGEST_FORM, _MOST_WORDS = 12, 8, 30, 24
_COVERED = 0.8
_DECODED = '\noptions += [{"text": text, "decoded": 1} for text in read_barcodes(image_1)]'
_SINGLE = """options = find_phrases(image_1, {phrasing}){decoded}
guess = choose(options{name})
if guess.answer:
    final_answer(guess)"""
_BY_QUESTION = """asked = {{
{asked}}}
if question in asked:
{choosing}"""
_RECORD = """fields = {{
{fields}}}
guesses = {{name: choose(find_phrases(image_1, forms, words), name=name) for name, (forms, words, _) in fields.items()}}
record, confidence = {{}}, 1
for name, guess in guesses.items():
    is_missing = fields[name][2] and guess.confidence < 0.5
    record[name] = None if is_missing else guess.answer
    confidence *= 1 - guess.confidence if is_missing else guess.confidence
if any(record.values()):
    final_answer(record, confidence)"""


async def by_choosing(bench: Workbench, setup: Setup, samples: Sequence[Sample]) -> Found:
    if not {"read", "learn"} <= set(setup.toolkits) or not (fields := _fields(samples)):
        return Found()
    seen = await all_settled(*(_text_and_codes(bench, setup, one) for one in samples[:_GLANCE]))
    golds = [(gold, *read) for column in fields.values() for gold, read in zip(column, seen, strict=False) if gold]
    is_decoded = any(gold in codes for gold, _, codes in golds)
    if not is_decoded and sum(_is_printed(gold, text) for gold, text, _ in golds) <= _PRINTED_SHARE * len(golds):
        return Found()
    return Found(to_fit=[_candidate(*named) for named in _openings(samples, fields, is_decoded)])


def _openings(
    samples: Sequence[Sample], fields: Mapping[str, list[str]], is_decoded: bool
) -> Iterator[tuple[str, str]]:
    """Several questions may ask for different things, or be one in other words. Only a fit can tell."""
    units, decoded = [one.unit for one in samples], _DECODED * is_decoded
    if "" not in fields:
        asked = {name: (forms_of(golds, units), _most_words(golds), "" in golds) for name, golds in fields.items()}
        yield "choose-printed-text", _RECORD.format(fields=_entries(asked))
        return
    if questions := few_questions([one.item for one in samples]):
        each = {
            question: _phrasing([one for one in samples if one.item.question == question]) for question in questions
        }
        choosing = _SINGLE.format(phrasing="*asked[question]", decoded=decoded, name=", name=question")
        yield "choose-for-each-question", _BY_QUESTION.format(asked=_entries(each), choosing=indent(choosing, "    "))
    phrasing = ", ".join(map(repr, _phrasing(samples)))
    yield "choose-printed-text", _SINGLE.format(phrasing=phrasing, decoded=decoded, name="")


def _candidate(name: str, opening: str) -> Candidate:
    strategy = Strategy(name=name, opening=opening, toolkits=("edit", "read", "learn"))
    reason = "It learns which of the printed words are the answer, from their form, their place and their neighbours."
    return Candidate(strategy=strategy, rationale=reason, parameters={"reading": name})


def _phrasing(samples: Sequence[Sample]) -> tuple[list[str], int]:
    golds = [one.gold for one in samples]
    return forms_of(golds, [one.unit for one in samples]), _most_words(golds)


def _entries(table: Mapping[str, object]) -> str:
    return "".join(f"    {key!r}: {value!r},\n" for key, value in table.items())


def forms_of(golds: Sequence[str], units: Sequence[str]) -> list[str]:
    """The few masks that most of the golds have, if they are amounts, dates or codes. No mask rests on one unit."""
    own = {(re.sub(r"\d", "9", re.sub(r"[^\W\d_]", "A", gold)), unit) for gold, unit in zip(golds, units, strict=True)}
    masks = sorted(mask for mask, _ in own if mask)
    if sum("9" in mask for mask in masks) < len(masks) / 2:
        return []
    # Where letters and digits take no fixed places, the length and the joints may still be fixed.
    for some in (masks, [re.sub("[A9]", "X", mask) for mask in masks]):
        usual = Counter(mask for mask in some if len(mask) <= _LONGEST_FORM).most_common(_MOST_FORMS)
        if sum(count for _, count in usual if count > 1) >= _COVERED * len(masks):
            return [mask for mask, count in usual if count > 1]
    return []


def _fields(samples: Sequence[Sample]) -> Mapping[str, list[str]]:
    """Each field's golds, or under "" the whole ones. A field that holds a list or an object cannot be chosen."""
    if not all(records := [_record(one.gold) for one in samples]):
        return {"": [one.gold for one in samples]}
    names = Counter(name for record in records for name, value in record.items() if value not in (None, ""))
    plain = (name for name in names if not any(isinstance(record.get(name), list | dict) for record in records))
    usual = [name for name in plain if name and names[name] >= len(samples) / 10][:_MOST_FIELDS]
    return {name: ["" if one.get(name) is None else str(one[name]) for one in records] for name in usual}


def _record(gold: str) -> dict[str, object]:
    """Empty unless it is an object, as JSON or Python writes one."""
    for read in (json.loads, ast.literal_eval) if gold.startswith("{") else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return dict(read(gold))
    return {}


def _most_words(golds: Sequence[str]) -> int:
    """With room for spaces that OCR adds, or that the golds leave out."""
    return min(max(len(re.findall(r"[^\s/-]+", gold)) for gold in golds) + 1, _MOST_WORDS)


def _is_printed(gold: str, text: str) -> bool:
    """Loosely, since OCR errs and a date may be written another way round."""
    gold, text = (re.sub(r"[\W_]", "", one.casefold()) for one in (gold, text))
    return len(gold) > 1 and fmean(gold[at : at + 3] in text for at in range(max(len(gold) - 2, 1))) >= 0.4


async def _text_and_codes(bench: Workbench, setup: Setup, sample: Sample) -> tuple[str, list[str]]:
    opening = "final_answer([read_text(image_1), read_barcodes(image_1)])"
    strategy = pin(Strategy(name="probe", opening=opening, toolkits=("read",)), setup)
    episode = await run_episode(bench, Job(setup=setup, strategy=strategy, item=sample.item, opening_only=True))
    text, codes = json.loads(episode.reply.removeprefix("<answer>").removesuffix("</answer>") or '["", []]')
    return text, codes
