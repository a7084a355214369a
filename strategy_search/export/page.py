"""report.html: one file that needs no network and runs no script."""

import io
from base64 import b64encode
from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from strategy_search.budget.money import usd
from strategy_search.export.prompt import TEMPLATES
from strategy_search.export.provenance import Provenance, cheapest_within_noise, without_places
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import BASELINE
from strategy_search.reports.summary import Report
from strategy_search.storage.costs import spend_by
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import EpisodeRow

_EDGE = 560
_SHOWN = {"better": 3, "worse": 2, "same": 2}


class Case(NamedTuple):
    change: str
    item: Item
    before: Episode
    after: Episode


class Comparison(NamedTuple):
    """The exported strategy beside the baseline, on the items that both were scored on."""

    held_out: bool
    counts: dict[str, int]
    cases: list[Case]


def report_page(journal: Journal, run: Report, strategy: Strategy, provenance: Provenance, leader: str) -> str:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(usd=usd, inline=_inline, without_places=without_places, share="{:.0%}".format)
    order = list(journal.candidates())
    return environment.get_template("report.html").render(
        run=run,
        strategy=strategy,
        provenance=provenance,
        leader=leader,
        cheapest=cheapest_within_noise(run, leader),
        history=sorted(run.leaderboard, key=lambda line: order.index(line.name)),
        rounds=journal.rounds(),
        comparison=_compare(journal, run, strategy.name, held_out=provenance.test is not None),
        spends={role: spend for (role,), spend in spend_by(journal.store, "role", runs=[run.run]).items()},
    )


def _compare(journal: Journal, run: Report, name: str, held_out: bool) -> Comparison:
    episodes = journal.episodes("test" if held_out else "search")
    sign = 1 if run.metric.higher_is_better else -1
    pairs: dict[str, list[tuple[EpisodeRow, EpisodeRow]]] = {change: [] for change in _SHOWN}
    for key, after in sorted(episodes.items()):
        before = episodes.get(key._replace(candidate=BASELINE))
        if key.candidate == name and after.score is not None and before and before.score is not None:
            gain = sign * (after.score - before.score)
            pairs["better" if gain > 0 else "worse" if gain < 0 else "same"].append((before, after))

    def cases(change: str) -> Sequence[Case]:
        return [
            Case(change, journal.item(after.item_id), journal.trace(before), journal.trace(after))
            for before, after in pairs[change][: _SHOWN[change]]
        ]

    counts = {change: len(found) for change, found in pairs.items()}
    return Comparison(held_out, counts, [*cases("better"), *cases("worse")] or list(cases("same")))


def _inline(picture: Picture) -> str:
    image, buffer = picture.for_provider(_EDGE).open(), io.BytesIO()
    image.save(buffer, "WEBP", quality=85)
    return f"data:image/webp;base64,{b64encode(buffer.getvalue()).decode()}"
