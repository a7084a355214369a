"""The one gate for candidates, whoever wrote them: valid, new, and with no train answers inside unremarked."""

import re
from collections import Counter
from collections.abc import Sequence

from strategy_search.executors.framing import Setup, pin
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.brief import renamed_apart
from strategy_search.storage.tables import ItemRow

_SHORTEST_TELLING_TEXT = 3
_SHORT_WORDS_BY_CHANCE = 3
_LONG_CODE = re.compile(r"(?=.*\d)\S{7,}")


class Repeat(BadInput):
    pass


def admit(candidate: Candidate, setup: Setup, earlier: Sequence[Candidate]) -> Candidate:
    """Pinned and uniquely named, or else `BadInput`."""
    strategy, names = pin(candidate.strategy, setup), {other.name for other in earlier}
    # The model without tools is only tested, so a candidate that is the same is still new to the race.
    for other in (other for other in earlier if other.origin != "plain"):
        if (other.strategy if strategy.learnt else other.strategy.having_learnt(None)).identity == strategy.identity:
            raise Repeat(f"it is the same as {other.name!r}")
    parent = candidate.parent if candidate.parent in names else None
    return candidate.model_copy(update={"strategy": renamed_apart(strategy, names), "parent": parent})


def given_away(strategy: Strategy, rows: Sequence[ItemRow]) -> list[str]:
    """Those of a run's train items that a strategy's text seems to have learnt by heart.

    An answer that many items have is vocabulary, which a strategy may well name. One that tells an item apart is not,
    and nor is an item's own question, id or picture's hash. A single such word may be chance, unless it is a long code.
    """
    text = f"{strategy.guidance}\n{strategy.opening}".casefold()
    train = [(row.bare, row.digests) for row in rows if row.split == "train"]
    owners = {(row.unit, row.item["answer"]) for row in rows if row.split != "test"}
    units = Counter(answer for _, answer in owners)
    # The share of answers that occur once is the chance that a new item has a new one (Good and Turing).
    answers_are_open = sum(count == 1 for count in units.values()) > len(owners) / 2
    questions = Counter(item.question for item, _ in train)
    found: dict[str, str] = {}
    for item, digests in train:
        telling = [digest[:8] for digest in digests] + ([] if item.id.isdigit() else [item.id])
        if answers_are_open and not item.choices and item.answer.casefold() not in item.question.casefold():
            telling.append(item.answer)
        if questions[item.question] == 1:
            telling.append(item.question)
        for words in (words.casefold() for words in telling if len(words) >= _SHORTEST_TELLING_TEXT):
            ending = "" if any(digest.startswith(words) for digest in digests) else r"(?!\w)"
            if re.search(rf"(?<!\w){re.escape(words)}{ending}", text):
                found[item.id] = words
    distinct = set(found.values())
    # Code is full of short numbers and words.
    longer = [words for words in distinct if len(words) > _SHORTEST_TELLING_TEXT]
    is_sure = len(longer) > 1 or len(distinct) > _SHORT_WORDS_BY_CHANCE or any(map(_LONG_CODE.fullmatch, longer))
    return list(found) if is_sure else []
