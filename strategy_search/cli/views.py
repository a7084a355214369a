"""Plans and runs, for a person to read."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from strategy_search.budget.money import usd
from strategy_search.budget.plan import Plan
from strategy_search.cli.output import Row, line, print_json, print_table, tell
from strategy_search.reports.batches import OpenBatch
from strategy_search.reports.costs import Costs
from strategy_search.reports.cures import with_cure
from strategy_search.reports.evaluation import Evaluation, Scores
from strategy_search.reports.summary import LeaderboardLine, Report, Summary
from strategy_search.reports.wording import counted
from strategy_search.running.external import Tryout
from strategy_search.selection.allowance import drafts_an_episode
from strategy_search.service.messages import DryRun
from strategy_search.spec import MetricFacts
from strategy_search.storage.costs import Spend

_OPTIONS = {"budget": " --budget USD", "proposer": " --config NAME|FILE", "awaiting_candidates": " --strategy FILE"}
_BARS = {"": "", "cost": " (over the cap)", "harm": " (harms a reasoner)"}
_VERDICT_STYLES = {"better": "bold green", "unproven": "bold yellow", "worse": "bold red"}


def plan_text(plan: Plan, kind: str = "search") -> str:
    cost = f"about {usd(plan.estimated_usd)}" if plan.estimated_usd else "free"
    budget = "" if plan.budget_usd is None else f" Budget: {usd(plan.budget_usd)}."
    if kind == "predict":
        return f"Plan: {counted(plan.test, 'input')}. Estimated cost: {cost}.{budget}"
    if plan.estimated_usd:
        cost += f", at {usd(plan.estimates.episode)} an episode" + ", going by earlier runs" * plan.estimates.is_learnt
    reach = f"The test can show a gain in accuracy of about {plan.smallest_gain * 100:.0f} points or more."
    reach = reach if plan.smallest_gain < 1 else "The test is too small to show any gain."
    return "\n".join([f"Plan: {_work(plan)}.", f"Estimated cost: {cost}.{budget}", *_other_prices(plan), reach])


def _work(plan: Plan) -> str:
    if not plan.selection:
        strategies = counted(plan.candidates, "strategy", "strategies")
        return f"{strategies} on {counted(plan.test, 'item')} ({counted(plan.test_episodes, 'episode')})"
    test = counted(plan.test, "held-out item")
    if plan.test_looks:
        test = f"{plan.test_looks[0]} to {test}, stopping once the verdict is in"
    return (
        f"{counted(plan.rounds, 'round')} of {counted(plan.candidates, 'candidate')}, chosen by {plan.selection}, on "
        f"{plan.train} train and {plan.dev} dev items (up to {counted(plan.search_episodes, 'episode')}), then {test}"
    )


def _other_prices(plan: Plan) -> Iterator[str]:
    if plan.selection and (draft := plan.estimates.draft_episode) is not None:
        yield (
            f"Drafts screen the candidates, at {usd(draft)} an episode. One with a real picture counts as "
            f"{drafts_an_episode(plan.estimates.draft_price):.1f} of the search's episodes."
        )
    if plan.direct_usd is None or plan.batch_usd is None:
        return
    direct, batch = usd(plan.direct_usd), usd(plan.batch_usd)
    if plan.batch:
        slow = "Batches take hours: each wave of episodes waits for one, which a provider may keep for a day or two."
        yield f"The whole plan costs about {batch} by batch, and {direct} with direct calls. {slow}"
    else:
        yield f"With [search] batch = true the whole plan costs about {batch}, not {direct}, but batches take hours."


def print_dry_run(plan: DryRun, kind: str, as_json: bool) -> None:
    task = [] if kind == "predict" else [f"Task: {plan.task}, {plan.items} items, scored by {plan.metric}."]
    models = ", ".join(f"{role} {model}" for role, model in plan.models.items())
    said = [*task, f"Models: {models}.", plan_text(plan, kind), *(f"Note: {note}" for note in plan.notes)]
    tell("\n".join([*said, "Nothing was called."]), plan, as_json)


def spend_line(run: Summary) -> str:
    parts = [f"Spent {usd(run.spent_usd)}" + ("" if run.budget_usd is None else f" of {usd(run.budget_usd)}")]
    if run.unconfirmed_usd:
        parts.append(f"{usd(run.unconfirmed_usd)} of that on calls that may not have been billed")
    if run.batches:
        parts.append(f"{usd(sum(job.reserved_usd for job in run.batches))} more is reserved for batches")
    if run.saved_usd:
        parts.append(f"reuse saved {usd(run.saved_usd)}")
    return "; ".join(parts) + "."


def batch_line(job: OpenBatch) -> str:
    name = f"Batch job {job.id}" if job.id else "A batch job"
    state = {"submitting": "being submitted", "open": "open", "cancelling": "being cancelled"}[job.state]
    return (
        f"{name} is {state}: {counted(job.calls, 'call')} to {job.model}, "
        f"since {job.submitted_at.astimezone():%Y-%m-%d %H:%M}. {job.trouble}"
    ).strip()


def leaderboard_row(one: LeaderboardLine, metric: MetricFacts) -> Row:
    merit = "dropped" if one.dropped else None if one.merit is None else f"{one.merit:.0%}"
    return {
        "Strategy": one.name + _BARS[one.barred],
        "Round": one.round,
        "Estimate" if metric.is_share else "Merit": merit,
        "95% interval": one.interval and "{:.0%} to {:.0%}".format(*one.interval),
        "Episodes": one.episodes,
        "1,000 answers": None if one.usd_per_thousand is None else usd(one.usd_per_thousand),
        "Their time": None if one.seconds_per_thousand is None else f"{one.seconds_per_thousand:,.0f} s",
    }


def print_report(run: Report, as_json: bool, most: int | None = None, server: str | None = None) -> None:
    if as_json:
        print_json(run if server else with_cure(run, "command"))
        return
    line(f"Run {run.run} on {run.task}: {run.status}" + (f" ({run.stage})" if run.status == "running" else ""), "bold")
    line()
    if run.evaluation:
        _print_evaluation(run.evaluation, run.evaluation.strategies, run.metric)
        for other in run.evaluation.other_reasoners:
            line(f"\nOn {other.model}", "bold")
            _print_evaluation(run.evaluation, other.strategies, run.metric)
    elif run.kind == "search":
        lines = run.leaderboard[:most] + [one for one in run.leaderboard[most:] if most and one.origin == "baseline"]
        print_table([leaderboard_row(one, run.metric) for one in lines])
        _print_frontier(run)
    elif run.kind == "predict":
        line(_predicted(run))
    line()
    if run.conclusion:
        line(run.conclusion, _VERDICT_STYLES[run.test.verdict if run.test else "unproven"])
    for text in [spend_line(run)] if run.kind == "predict" else _details(run):
        line(text)
    for note in run.notes:
        line(f"Note: {note}", "yellow")
    for job in run.batches:
        line(batch_line(job))
    if run.stop_reason == "awaiting_batch":
        later = "The service goes on by itself" if run.profile else f"To go on: {way_on(run, server)}"
        line(f"{run.message.capitalize()}. {later}", "bold")
    elif run.stop_reason == "awaiting_candidates":
        where = f" --server {server}" if server else ""
        line(f"{run.message.capitalize()}.", "bold")
        line(f"  Read the brief:  strategy-search brief {run.run}{where}")
        line(f"  Try a strategy:  strategy-search try {run.run} FILE{where}")
        line(f"  Hand them in:    {way_on(run, server)}")
        line(f"  Or end here:     strategy-search resume {run.run}{where} --finish")
    elif run.status in ("stopped", "cancelled", "failed"):
        reason = f": {run.message.rstrip('.')}" if run.message else ""
        line(f"{run.status.capitalize()}{reason}. To go on: {way_on(run, server)}", "bold")
        if run.batches and not (run.profile and run.status == "cancelled"):
            line(
                "Its batch jobs have not ended. `resume` records their results, and so does `cancel`, which stops them."
            )


def way_on(run: Summary, server: str | None) -> str:
    """The command that resumes it, with the option that its stop reason calls for."""
    where = f" --server {server}" if server else ""
    return f"strategy-search resume {run.run}{where}{_OPTIONS.get(run.stop_reason or '', '')}"


def _predicted(run: Report) -> str:
    if not (done := run.prediction):
        return "{} of {} inputs are done, and no file has been written.".format(*run.progress)
    parts = [f"Answered {done.answered} of {counted(done.inputs, 'input')}."]
    if done.accepted not in (None, done.answered):
        parts.append(f"{done.accepted} of those are accepted, and a person should check the rest.")
    if done.problems:
        parts.append(f"{counted(done.problems, 'row has', 'rows have')} a problem.")
    parts.append(f"The rows are in {done.file}" if done.file else "The file that was there is unchanged.")
    if done.score is not None:
        parts[-1] += (
            f"\nOn the {done.scored} with a right answer, the score by {run.metric.name} is "
            f"{run.metric.show(done.score)}. To see each: strategy-search results {run.run}"
        )
    return " ".join(parts)


def _details(run: Report) -> Iterator[str]:
    if test := run.test:
        if test.plain is not None:
            some = "" if test.plain_items in (None, test.items) else f" on {test.plain_items} of the items"
            yield f"With no tools the model scored {run.metric.show(test.plain)}{some}."
        if test.constant is not None and test.over_constant and test.over_constant.verdict == "better":
            yield f"Always answering {test.constant_answer!r:.80} scores {run.metric.show(test.constant)}."
        if any(test.cost_per_item_usd.values()):
            yield "An item costs: " + ", ".join(f"{k} {usd(v)}" for k, v in test.cost_per_item_usd.items()) + "."
        if any(test.unparsed.values()):
            yield "Replies with no readable answer: " + ", ".join(f"{k} {v}" for k, v in test.unparsed.items()) + "."
        if test.earlier_looks:
            yield f"Earlier runs scored on these test items: {test.earlier_looks}. The best of many looks flatters."
    if run.learning:
        yield run.learning.in_words
    searched = f"{run.episodes.search} in the search, " if run.kind == "search" else ""
    yield f"Episodes: {searched}{run.episodes.test} in the test, {run.episodes.errored} errored."
    yield spend_line(run)
    if (drafts := run.drafts) and drafts.episodes:
        yield (
            f"In the search, {counted(drafts.episodes, 'episode')} with draft pictures cost {usd(drafts.spent_usd)}, "
            f"and the other {drafts.real_episodes} cost {usd(drafts.real_spent_usd)}."
        )
    if run.winner and run.winner.file:
        yield f"{'Winner' if run.winner.final else 'Best so far'}: {run.winner.name}, in {run.winner.file}"
    if run.report_page:
        yield f"Report: {run.report_page}"
    if run.status == "finished" and run.profile is None:
        yield f"Item by item: strategy-search results {run.run}"


def _print_frontier(run: Report) -> None:
    if len(run.frontier) < 2:
        return
    cheaper = "cheaper" if any(one.cost_per_item_usd for one in run.frontier) else "quicker"
    line(f"\nThe frontier: no other candidate is both better and {cheaper}. Only the winner goes through the test.\n")
    print_table([leaderboard_row(one, run.metric) for one in run.frontier])
    line(f"\nTo take one: strategy-search export {run.run} --candidate NAME --out DIR")


def _print_evaluation(evaluation: Evaluation, strategies: Sequence[Scores], metric: MetricFacts) -> None:
    def row(one: Scores) -> Row:
        return {
            "Strategy": one.name,
            "Score": shown(one.score, metric),
            "s.d. over seeds": shown(one.spread, metric),
            "Gain": None if one.gain is None else metric.show_gain(one.gain),
            "95% interval": one.interval and " to ".join(map(metric.show_gain, one.interval)),
            "Verdict": one.verdict,
            "Majority vote": shown(one.majority_vote, metric),
            f"pass@{evaluation.samples}": shown(one.pass_at_k, metric),
            "Unparsed": one.unparsed or None,
            "Errored": one.errored or None,
            "An item": f"{usd(one.cost_per_item_usd)}, {one.seconds_per_item:.1f} s",
        }

    print_table(list(map(row, strategies)))
    items, direction = counted(evaluation.items, "item"), "higher" if metric.higher_is_better else "lower"
    line(f"\n{items} ({evaluation.split}), by {metric.name}: {direction} is better. Gains are over the first.")
    for one in strategies:
        if one.accepted:
            line(f"{one.name}: {one.accepted.in_words()}")
    if categories := sorted({category for one in strategies for category in one.by_category}):
        line("\nBy category", "bold")
        scores = ({one.name: shown(one.by_category.get(name), metric) for one in strategies} for name in categories)
        print_table([{"": name, **some} for name, some in zip(categories, scores, strict=True)])


def shown(score: float | None, metric: MetricFacts) -> str | None:
    return None if score is None else metric.show(score)


def print_tryout(tryout: Tryout) -> None:
    for item in tryout.items:
        sure = "" if item.confidence is None else f" ({item.confidence:.0%} sure)"
        said = f"{item.answered_by} answered {item.answer!r}{sure}"
        scored = "" if item.score is None else f", {said}, score {item.score:.3g}"
        line(f"{item.id}: gold {item.gold!r}{scored}", "bold")
        for text in filter(None, (item.printed, *item.images, item.feedback, item.error)):
            line(indent(text.rstrip(), "  "), "red" if text == item.error else "")
    answered = sum(item.score is not None for item in tryout.items)
    if tryout.score is not None:
        line(f"The mean score is {tryout.score:.3g} on {counted(answered, 'train item')}.")
    if unanswered := len(tryout.items) - answered:
        line(f"The opening left {counted(unanswered, 'item')} to the reasoner.")
    if tryout.learning:
        line(tryout.learning)
    left = "" if tryout.left_usd is None else f", and {usd(tryout.left_usd)} is left"
    line(f"Spent {usd(tryout.spent_usd)}{left}.")


def print_runs(runs: Sequence[Summary], as_json: bool) -> None:
    def row(run: Summary) -> Row:
        return {
            "Run": run.run,
            "Started": f"{run.created_at.astimezone():%Y-%m-%d %H:%M}",
            "Kind": run.kind,
            "Task": run.task,
            "Status": f"{run.status} ({run.stop_reason})" if run.stop_reason else run.status,
            "Gain": run.test and f"{run.metric.show_gain(run.test.gain)} {run.test.verdict}",
            "Spent": usd(run.spent_usd),
        }

    if as_json:
        print_json([with_cure(run, "command") if run.profile is None else run for run in runs])
    elif runs:
        print_table(list(map(row, runs)), text_columns=6)
    else:
        line("No runs yet. Try: strategy-search search --task circled-letter --config local")


def print_costs(costs: Costs) -> None:
    def row(one: Spend) -> Row:
        tokens = {"Tokens in": one.input_tokens, "Tokens out": one.output_tokens}
        reuse = {"Reused": one.reused_calls, "Saved": usd(one.saved_usd)}
        return {"Spent": usd(one.spent_usd), "Calls": one.calls, **tokens, **reuse}

    by_run: dict[str, Spend] = {f"{run}  {one.kind} {one.task}": one for run, one in costs.by_run.items()}
    groups = {"Run": by_run, "Role": costs.by_role, "Model": costs.by_model, "Day (UTC)": costs.by_day}
    for heading, spends in groups.items() if by_run else ():
        print_table([{heading: key, **row(one)} for key, one in spends.items()])
        line()
    unconfirmed = f" {usd(costs.unconfirmed_usd)} of that may not have been billed." if costs.unconfirmed_usd else ""
    line(f"Spent {usd(costs.spent_usd)} in all.{unconfirmed} Reuse saved {usd(costs.saved_usd)}.", "bold")
