"""What a search would cost, and what stands in its way, before it is started."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from strategy_search.budget.money import usd
from strategy_search.config import role_of
from strategy_search.executors import prices
from strategy_search.executors.calls import Message, Model, Request
from strategy_search.export.provenance import without_places
from strategy_search.running.drafts import Draft
from strategy_search.service.messages import CapUse, Estimate
from strategy_search.service.redaction import for_clients


def estimate_of(draft: Draft, caps: Sequence[CapUse]) -> Estimate:
    plan = draft.plan
    cost = plan.estimated_usd if plan.budget_usd is None else min(plan.estimated_usd, plan.budget_usd)
    obstacle = next(_obstacles(draft, caps), "")
    notes = [*map(for_clients, draft.notes), *([obstacle] if obstacle else _cap_notes(cost, caps))]
    return Estimate(
        **dict(plan) | {"notes": notes},
        task=draft.task.name,
        items=len(draft.task.entries),
        metric=without_places(draft.spec.metric.name),
        models=model_names(draft.models),
        is_paid=draft.is_paid,
        obstacle=obstacle,
    )


def model_names(models: Mapping[str, Model]) -> dict[str, str]:
    return {role: without_places(model.model or model.provider) for role, model in models.items()}


def _obstacles(draft: Draft, caps: Sequence[CapUse]) -> Iterator[str]:
    shortest = (Message(role="user", parts=("",)),)
    call = max(
        prices.reservation(Request(role=role_of(name), model=model, messages=shortest))
        for name, model in draft.models.items()
    )
    for cap in caps:
        if cap.cap_usd is not None and cap.cap_usd < call:
            yield (
                f"The cap of {usd(cap.cap_usd)} a {cap.period} over all runs is less than one call may cost "
                f"({usd(call)}), so waiting will not help. Choose a cheaper profile, or have the cap raised."
            )
    budget, one_round = draft.plan.budget_usd, draft.plan.first_round_usd
    if budget is not None and one_round and budget < one_round:
        yield f"A budget of {usd(budget)} buys no result: one round alone takes about {usd(one_round)}."


def _cap_notes(cost: Decimal, caps: Sequence[CapUse]) -> Iterator[str]:
    for cap in caps:
        if cap.cap_usd is not None and cost > (left := max(cap.cap_usd - cap.spent_usd, Decimal(0))):
            yield (
                f"The cap of {usd(cap.cap_usd)} a {cap.period} over all runs has {usd(left)} left, less than this "
                f"search should cost. If it stops there, it goes on by itself in the next {cap.period} (UTC)."
            )
