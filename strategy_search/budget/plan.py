"""What a run will do and about what that will cost, fitted to its budget before any call."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from pydantic import JsonValue

from strategy_search.budget.forecast import Estimates, Forecast, least_bound
from strategy_search.budget.money import usd
from strategy_search.config import Config
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.selection import make_selector
from strategy_search.selection.paper import full_episodes
from strategy_search.selection.selector import Schedule
from strategy_search.selection.sequential import PLAIN_ITEMS, early_looks, risks
from strategy_search.selection.sureness import items_needed
from strategy_search.selection.verdict import smallest_gain
from strategy_search.tasks.splits import Splits

_USUAL_TEST_ITEMS = 50
TEST_SHARE = Decimal("0.4")
"""Of a budget that cannot buy the whole plan, the test gets this much at most."""
_FEWEST_TEST_ITEMS = 10
_LEAST_SEARCH_SHARE = Decimal("0.3")
_FEWEST_EPISODES_A_CANDIDATE = 3
_LEAST_EFFORT = 0.04


class Plan(Frozen):
    selection: str | None = None
    """None for an evaluation."""
    rounds: int = 0
    candidates: int
    train: int = 0
    dev: int = 0
    test: int
    test_looks: tuple[int, ...] = ()
    """After how many items the test may stop short of `test`."""
    plain_items: int | None = None
    search_episodes: int = 0
    """At most. With drafts, one with a real picture counts as several."""
    test_episodes: int
    paper_episodes: int = 0
    """What the paper's schedule would take on these splits."""
    effort: float = 1
    search_usd: Dollars | None = None
    """What the search's episodes may cost, after the proposer and the test."""
    estimates: Estimates
    estimated_usd: Dollars
    first_round_usd: Dollars | None = None
    """A search with a smaller budget stops before it proposes anything."""
    batch: bool = False
    direct_usd: Dollars | None = None
    batch_usd: Dollars | None = None
    """The whole plan with direct calls and by batch, whatever the budget. None where no model has batches."""
    budget_usd: Dollars | None
    smallest_gain: float
    """About the least gain in accuracy that the test can show, from 0 to 1."""
    notes: tuple[str, ...] = ()
    given: JsonValue = None
    """Unused, and kept because released clients read it."""

    @property
    def tested_plain(self) -> int:
        """How many test items are also asked without tools. A plan of the first release does not say."""
        return max(self.test_episodes - 2 * self.test, 0) if self.plain_items is None else self.plain_items

    @property
    def forecast(self) -> Forecast:
        return Forecast.beforehand(self.estimates, self.tested_plain)


def schedule_for(
    config: Config, train: Sequence[str], dev: Sequence[str], rounds: int, estimates: Estimates
) -> Schedule:
    """What the selector is told, before any budget."""
    settings = config.search
    return Schedule(
        train,
        dev,
        rounds,
        settings.candidates,
        effort=settings.effort if settings.selection == "race" else 1,
        reasoners=len(config.reasoners),
        draft_price=estimates.draft_price,
        batch=settings.batch,
        max_item_usd=None if settings.max_item_usd is None else float(settings.max_item_usd),
        accuracy=settings.accuracy,
    )


def plan_search(
    config: Config, splits: Splits, estimates: Estimates, budget: Decimal | None, test: int | None = None
) -> Plan:
    """`test` is given when a run is planned again, since the test's size is fixed before the search."""
    settings = config.search
    plain_items = config.setup().writes_code * (PLAIN_ITEMS if settings.test == "auto" else settings.test)
    forecast = Forecast.beforehand(estimates, plain_items)

    def schedule(rounds: int) -> Schedule:
        return schedule_for(config, splits.train, splits.dev, rounds, estimates)

    def usual_episodes(rounds: int) -> int:
        return make_selector(settings.selection, schedule(rounds)).planned_episodes()

    rounds, episodes = settings.rounds, usual_episodes(settings.rounds)
    whole_search = forecast.search(episodes, rounds)
    first_round = forecast.search(settings.candidates, rounds=1) + least_bound(config.model("reasoner"))
    most = min(settings.most_test_items, len(splits.test))
    fewest = min(_USUAL_TEST_ITEMS + items_needed(settings.accuracy) if settings.accuracy else _USUAL_TEST_ITEMS, most)
    fewest = fewest if settings.test == "auto" else most
    effort, search_usd, notes = 1.0, None, []
    if budget is None or not forecast.search(1):
        test = test or most
    else:
        test = test or _test_size(budget, whole_search, forecast.test(1), fewest, most)
        # The search keeps a share even of a budget that the estimates say is too small, as they may be high.
        available = max(budget - forecast.test(test), budget * _LEAST_SEARCH_SHARE)
        if available < whole_search:
            least_round = forecast.search(_FEWEST_EPISODES_A_CANDIDATE * settings.candidates, rounds=1)
            rounds = min(max(int(available / least_round), 1), rounds)
        search_usd = max(available - forecast.search(0, rounds), available / 2)
        effort = min(max(float(search_usd / forecast.search(1)) / usual_episodes(rounds), _LEAST_EFFORT), 1)
        episodes = int(usual_episodes(rounds) * effort)
        whole = whole_search + forecast.test(max(fewest, test))
        if first_round > budget:
            notes.append(
                f"The budget of {usd(budget)} cannot score one round, about {usd(first_round)}, so the search will "
                f"stop before it proposes anything. The whole plan costs about {usd(whole)}."
            )
        elif (least := forecast.search(episodes, rounds) + forecast.test(test)) > budget:
            notes.append(
                f"The budget of {usd(budget)} cannot buy the whole plan, about {usd(whole)}, nor even the smallest, "
                f"about {usd(least)}. Expect a search too short to mean much, or a stop before the test."
            )
        elif whole > budget:
            notes.append(
                f"The budget of {usd(budget)} cannot buy the whole plan, about {usd(whole)}. The plan is fitted to it: "
                f"{rounds} of {settings.rounds} rounds, about {episodes} of {usual_episodes(settings.rounds)} search "
                f"episodes, and {test} test items, for which {usd(budget - available)} is kept back."
            )
    if settings.accuracy:
        notes.append(f"A candidate's estimate is the share of items that it accepts at {100 * settings.accuracy:g}%.")
        notes += _too_few_to_show(settings.accuracy, [splits.units[item] for item in splits.test[:most]], test)
    looks = early_looks(test, settings.batch) if settings.test == "auto" else ()
    return Plan(
        selection=settings.selection,
        batch=settings.batch,
        rounds=rounds,
        candidates=settings.candidates,
        train=len(splits.train),
        dev=len(splits.dev),
        test=test,
        test_looks=looks,
        plain_items=min(plain_items, test),
        search_episodes=episodes,
        test_episodes=2 * test * len(config.reasoners) + min(plain_items, test),
        paper_episodes=full_episodes(schedule(rounds)),
        effort=effort,
        search_usd=search_usd,
        estimates=estimates,
        estimated_usd=forecast.search(episodes, rounds) + forecast.test(test),
        first_round_usd=first_round,
        budget_usd=budget,
        smallest_gain=_smallest_gain(splits, splits.test[:test], looks),
        notes=tuple(notes),
    )


def plan_evaluation(
    costs: Sequence[Decimal],
    splits: Splits,
    items: Sequence[str],
    draws: int,
    estimates: Estimates,
    budget: Decimal | None,
) -> Plan:
    """An evaluation scores exactly what it was asked to, so a short budget stops it instead of shrinking it.

    `costs` are those of one episode of each strategy.
    """
    each = len(items) * draws
    cost = each * sum(costs, Decimal(0))
    # The others' estimates are for episodes with tools, so this errs on the high side.
    cost += each * len(costs) * sum(estimates.other_episodes)
    short = budget is not None and cost > budget
    return Plan(
        candidates=len(costs),
        test=len(items),
        test_episodes=each * len(costs) * (1 + len(estimates.other_episodes)),
        estimates=estimates,
        estimated_usd=cost,
        budget_usd=budget,
        smallest_gain=_smallest_gain(splits, items),
        notes=(f"The budget may not buy the whole evaluation, about {usd(cost)}; it can be resumed.",) if short else (),
    )


def _too_few_to_show(accuracy: float, units: Sequence[str], paid_for: int) -> list[str]:
    """`units` are those of the items that may be tested."""
    needed, wanted = items_needed(accuracy, units), f"{100 * accuracy:g}%"
    takes = f"Showing an accuracy of {wanted} takes {needed} accepted test items, all right"
    takes += " (as these are grouped)" * (needed > items_needed(accuracy))
    if len(units) < needed:
        return [f"{takes}, and the test has only {len(units)}. It will give a lower bound, but cannot show {wanted}."]
    if paid_for < needed:
        return [f"{takes}, and the budget buys {paid_for}. Only a winner that code answers can show it."]
    if len(units) < 2 * needed:
        return [f"{takes}, and the test has {len(units)}. An error or two among them will leave {wanted} unshown."]
    return []


def _test_size(budget: Decimal, search: Decimal, item: Decimal, fewest: int, most: int) -> int:
    spare = int((budget - search) / item)
    if spare >= fewest:
        # Only half of what is spare goes to more items, since the estimates may be low.
        return min(fewest + (spare - fewest) // 2, most)
    return min(max(int(budget * TEST_SHARE / item), spare, _FEWEST_TEST_ITEMS), fewest)


def _smallest_gain(splits: Splits, items: Sequence[str], looks: Sequence[int] = ()) -> float:
    sizes = Counter(splits.units[item] for item in items).values()
    return smallest_gain(sizes, risks(looks)[-1])
