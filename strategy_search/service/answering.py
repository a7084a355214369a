"""A search's recipe, asked about a client's own pictures."""

from collections.abc import Sequence

from strategy_search.budget.money import MAX_BUDGET_USD
from strategy_search.export.folder import recipe_of, searched
from strategy_search.service.operations import Operations
from strategy_search.service.redaction import for_clients
from strategy_search.storage.journal import Journal
from strategy_search.using.answer import Answer
from strategy_search.using.runtime import Runtime


def answer(
    service: Operations,
    run_id: str,
    candidate: str | None,
    pictures: Sequence[bytes],
    question: str,
    choices: Sequence[str],
) -> Answer:
    run, config = searched(service.store, run_id), service.present_config(run_id)
    name = candidate or run.leader

    def start() -> Runtime:
        # It needs no budget of its own: `max_episode_usd` and the service's caps bound it.
        strategy, _ = recipe_of(Journal(service.store, run_id), run, name)
        return Runtime(strategy, config, MAX_BUDGET_USD, store=service.store, caps=service.settings.caps)

    runtime = service.loaded((run_id, name, run.status, config.model_dump_json()), start)
    given = runtime.answer(pictures, question.replace("\r\n", "\n").strip() or None, choices)
    told = {"problem": for_clients(given.problem), "warnings": tuple(map(for_clients, given.warnings))}
    return given.model_copy(update=told)
