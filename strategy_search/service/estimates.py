"""What a search would cost, and what stands in its way, before it is started."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from strategy_search.budget.money import usd
from strategy_search.budget.plan import Plan
from strategy_search.config import role_of
from strategy_search.executors import prices
from strategy_search.executors.calls import Message, Model, Request
from strategy_search.export.provenance import without_places
from strategy_search.running.preparing import PreparedRun
from strategy_search.service.messages import CapUse, Estimate
from strategy_search.service.redaction import in_own_words


def estimate_of(prepared: PreparedRun, caps: Sequence[CapUse]) -> Estimate:
    # Reading the sampled pictures finds the damaged ones now.
    for _ in prepared.sampled():
        pass
    plan = prepared.plan
    cost = plan.estimated_usd if plan.budget_usd is None else min(plan.estimated_usd, plan.budget_usd)
    too_small = next(_caps_below_one_call(prepared, caps), "")
    notes = [*map(in_own_words, prepared.notes), *([too_small] if too_small else _cap_notes(cost, caps))]
    return Estimate(
        **dict(plan) | {"notes": notes},
        task=prepared.task.name,
        items=len(prepared.task.entries),
        metric=without_places(prepared.spec.metric.name),
        models=model_names(prepared.models),
        is_paid=prepared.is_paid,
        findings=[one.model_copy(update={"message": in_own_words(one.message)}) for one in prepared.findings],
        obstacle=too_small or _budget_below_one_round(plan),
    )


def model_names(models: Mapping[str, Model]) -> dict[str, str]:
    return {role: without_places(model.model or model.provider) for role, model in models.items()}


def _caps_below_one_call(prepared: PreparedRun, caps: Sequence[CapUse]) -> Iterator[str]:
    shortest = (Message(role="user", parts=("",)),)
    call = max(
        prices.reservation(Request(role=role_of(name), model=model, messages=shortest))
        for name, model in prepared.models.items()
    )
    for cap in caps:
        if cap.cap_usd is not None and cap.cap_usd < call:
            yield (
                f"The cap of {usd(cap.cap_usd)} a {cap.period} over all runs is less than one call may cost "
                f"({usd(call)}), so waiting will not help. Choose a cheaper profile, or have the cap raised."
            )


def _budget_below_one_round(plan: Plan) -> str:
    if plan.budget_usd is None or not plan.first_round_usd or plan.budget_usd >= plan.first_round_usd:
        return ""
    return f"A budget of {usd(plan.budget_usd)} buys no result: one round takes about {usd(plan.first_round_usd)}."


def _cap_notes(cost: Decimal, caps: Sequence[CapUse]) -> Iterator[str]:
    for cap in caps:
        if cap.cap_usd is not None and cost > (left := max(cap.cap_usd - cap.spent_usd, Decimal(0))):
            yield (
                f"The cap of {usd(cap.cap_usd)} a {cap.period} over all runs has {usd(left)} left, less than this "
                f"search should cost. If it stops there, it goes on by itself in the next {cap.period} (UTC)."
            )
