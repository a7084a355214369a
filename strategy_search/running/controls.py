"""Free rivals of a winner, which call no model: always giving one answer, and reading the answer off the opening."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import median_low
from typing import get_args

from strategy_search.kernel.item import Item, Split
from strategy_search.metrics import Grade, Metric, MetricFailed, NoVerdict
from strategy_search.proposers.brief import Preview
from strategy_search.reports.held_out import Constant
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import EpisodeRow

_COMMONEST = 3
_LAST_LINES = 5


async def best_constant(journal: Journal, metric: Metric) -> Constant | None:
    """Chosen on train and dev, and scored on the test. None where the user's metric cannot score such an answer."""
    known = [*journal.items_of("train"), *journal.items_of("dev")]
    # An environment's state is graded in place of an answer, so no gold is one.
    if any(item.environment for item in known):
        return None
    try:
        merits = {}
        for answer in await _likely_answers(known, metric):
            merits[answer] = sum([metric.merit(item, (await _grade(metric, item, answer)).score) for item in known])
        best = max(merits, key=merits.__getitem__)
        return Constant(best, {item.id: (await _grade(metric, item, best)).score for item in journal.items_of("test")})
    except MetricFailed:
        return None


async def opening_alone(
    journal: Journal, metric: Metric, winner: str, episodes: Mapping[str, EpisodeRow]
) -> dict[str, float]:
    """The scores of a line that the opening printed or put on a card, taken as the answer. Empty if it says nothing.

    Which of its last lines is chosen on the winner's episodes in the search, and never on the test.
    """
    items = {item.id: item for split in get_args(Split) for item in journal.items_of(split)}

    def statements(rows: Mapping[str, EpisodeRow]) -> dict[str, list[str]]:
        return {item: Preview.of(item, journal.trace(row)).statements for item, row in rows.items()}

    async def scores(said: Mapping[str, list[str]], place: int) -> dict[str, float]:
        answers = {item: "".join(lines[place : place + 1]) for item, lines in said.items()}
        return {item: (await _grade(metric, items[item], answer)).score for item, answer in answers.items()}

    if not (most := max(map(len, (tested := statements(episodes)).values()), default=0)):
        return {}
    searched = statements({t.item: row for t, row in journal.episodes("search").items() if t.candidate == winner})
    try:
        merits = [
            sum(metric.merit(items[item], score) for item, score in (await scores(searched, place)).items())
            for place in range(min(most, _LAST_LINES))
        ]
        return await scores(tested, merits.index(max(merits)))
    except MetricFailed:
        return {}


async def _likely_answers(items: Sequence[Item], metric: Metric) -> list[str]:
    """The commonest golds, both as written and as the metric reads them (an option's letter), and the median."""
    golds = [item.answer for item in items]
    read = [(await _grade(metric, item, item.answer)).answer or item.answer for item in items]
    answers = [answer for some in (golds, read) for answer, _ in Counter(some).most_common(_COMMONEST)]
    with suppress(ValueError):
        answers.append(median_low((float(gold), gold) for gold in golds)[1])
    return list(dict.fromkeys(answers))


async def _grade(metric: Metric, item: Item, answer: str) -> Grade:
    """What only a judge could accept counts as wrong."""

    async def no_judge(prompt: str) -> str:
        raise NoVerdict

    try:
        return await metric.grade(item, answer and f"<answer>{answer}</answer>", no_judge)
    except NoVerdict:
        return await metric.grade(item, "", no_judge)
