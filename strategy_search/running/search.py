"""The search loop."""

from strategy_search.running.contest import Contest, OnlyTheTestIsAffordable
from strategy_search.running.held_out import test_winner
from strategy_search.running.proposing import next_candidates, take_up_given_rounds
from strategy_search.running.run import Run


async def search(run: Run) -> None:
    winner = run.row.winner or await _find_winner(run)
    run.update(winner=winner, stage="testing on held-out items")
    await test_winner(run, winner)


async def _find_winner(run: Run) -> str:
    contest = Contest(run)
    selector, rounds = contest.selector, run.plan.rounds
    try:
        first = await take_up_given_rounds(run, contest) + 1
        for number in range(first, rounds + 1):
            if selector.exhausted():
                run.note(f"The search ended after round {number - 1}: the leader left nothing to gain.")
                break
            run.update(stage=f"round {number} of {rounds}: collecting traces" if number > 1 else "scoring the baseline")
            traces = await contest.play(selector.trace_wave())
            contest.start(selector.ahead())

            run.update(stage=f"round {number} of {rounds}: proposing")
            contest.enter(await next_candidates(run, contest, number, traces))

            run.update(stage=f"round {number} of {rounds}: scoring")
            await contest.play_all(selector.next_wave)

        run.update(stage="deciding the winner")
        await contest.play_all(selector.final_wave)
    except OnlyTheTestIsAffordable:
        run.note("Episodes cost more than estimated, so the search ended early to keep money for the held-out test.")
    return contest.standings()[0].name
