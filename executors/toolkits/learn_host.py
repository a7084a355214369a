"""The host's side of the `learn` toolkit: a call is answered by its head, or is taken down in order to fit one."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, get_args

from strategy_search.executors.learning import bank, options, recognising
from strategy_search.executors.learning.calls import Call, Shown, read_call
from strategy_search.executors.toolkits.toolkit import Answer, Scope, Service, ToolError
from strategy_search.kernel.episode import Guessed
from strategy_search.kernel.learnt import Function, Head, Learnt
from strategy_search.kernel.pictures import Picture

MAX_SIMILAR = 16
_LISTED_SCORES = 10


def services(scope: Scope) -> Mapping[str, Service]:
    async def serve(function: Function, arguments: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        call = read_call(function, arguments, pictures, scope.strategy.opening)
        learnt = scope.strategy.learnt
        number = next((n for n, head in enumerate(learnt.heads) if call.is_for(head)), None) if learnt else None
        if learnt and number is not None:
            return await _answer(scope, call, learnt, number, arguments.get("k"))
        if scope.lesson is None:
            raise ToolError(
                f"nothing was learnt for this call of {function}. It is fitted in a search, on the labelled items that "
                f"reach it. It needs at least four, and at most {recognising.MAX_CLASSES} classes"
            )
        if not any(call.is_for(earlier.head) for earlier in scope.lesson):
            scope.lesson.append(await call.shown(scope, await call.encoders(scope.specialists)))
        return None, ()

    return {function: partial(serve, function) for function in get_args(Function)}


async def _answer(scope: Scope, call: Call, learnt: Learnt, number: int, k: object) -> Answer:
    head = learnt.heads[number]
    shown, shared = await call.shown(scope, head.encoders), learnt.arrays.under(f"{number}/shared/")
    if head.function == "similar":
        if not isinstance(k, int) or not 1 <= k <= MAX_SIMILAR:
            raise ToolError(f"`k` runs from 1 to {MAX_SIMILAR}")
        places, neighbours = bank.nearest(shared, shown, learnt.fold, k)
        scope.guesses.append(Guessed(name="similar", answer=neighbours[0].answer, neighbours=neighbours))
        return [[one.answer, one.similarity] for one in neighbours], [bank.picture_at(shared, at) for at in places]
    guessed = await asyncio.to_thread(_guess, learnt, number, shown, scope.item.choices)
    best = dict(sorted(guessed.scores.items(), key=lambda entry: -entry[1])[:_LISTED_SCORES])
    scope.guesses.append(guessed.model_copy(update={"scores": best}))
    return {
        "answer": _typed(head, guessed.answer),
        "confidence": guessed.confidence,
        "scores": dict(guessed.scores),
    }, ()


def _guess(learnt: Learnt, number: int, shown: Shown, choices: Sequence[str]) -> Guessed:
    head, shared = learnt.heads[number], learnt.arrays.under(f"{number}/shared/")
    # A fold has no fit of its own where none of its items reached the call, and then the whole fit never saw it.
    fitted = learnt.arrays.under(f"{number}/{learnt.fold}/") or learnt.arrays.under(f"{number}/all/")
    if head.function == "choose":
        return options.guess(head, shared, fitted, shown.options)
    guessed = recognising.guess(head, shared, fitted, shown, choices)
    if bank.is_unfamiliar(shared, shown, learnt.fold):
        doubt = {"confidence": min(guessed.confidence or 0, bank.UNFAMILIAR_CONFIDENCE), "is_unfamiliar": True}
        return guessed.model_copy(update=doubt)
    return guessed


def _typed(head: Head, answer: str) -> str | int | float:
    return answer if head.decimals is None else float(answer) if head.decimals else int(answer)
