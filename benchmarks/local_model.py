"""The local back end against a plain `generate` loop, on a finished local search's own requests.

python -m benchmarks.local_model RUN [EPISODES]
"""

import asyncio
import sys
import time

from transformers import AutoModelForImageTextToText, AutoProcessor

from strategy_search.executors.backends.local import LocalReasoner
from strategy_search.executors.backends.local_engine import best_hardware, chat
from strategy_search.executors.calls import Request
from strategy_search.executors.conversation import Conversation
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store


def requests_of(run_id):
    """The distinct requests of the run's one-turn episodes, in the order that they were scored."""
    journal = Journal(Store(), run_id)
    model, candidates = (
        RunSpec.model_validate(runs.get(journal.store, run_id).spec).setup.reasoner,
        journal.candidates(),
    )
    requests = {}
    for row in sorted(journal.episodes().values(), key=lambda row: row.id):
        strategy = journal.strategy(candidates[row.candidate])
        opening = next((step for step in journal.trace(row).steps if step.opening), None)
        talk = Conversation(strategy, strategy.framing, journal.item(row.item_id), opening)
        request = Request(role="reasoner", model=model, system=talk.system, messages=talk.messages(last_turn=True))
        requests[request.key] = request
    return list(requests.values())


def plain_loop(name):
    device, dtype = best_hardware()
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype).to(device)
    processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)

    def answer(request):
        prompt = processor.apply_chat_template(chat(request), add_generation_prompt=True)
        inputs = processor(text=prompt, images=[picture.open() for picture in request.pictures], return_tensors="pt")
        output = model.generate(**inputs.to(device), max_new_tokens=request.model.max_output_tokens, do_sample=False)
        return processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()

    return answer


async def main(run_id, count="96"):
    warm_up, *requests = requests_of(run_id)[: int(count) + 1]
    plain, ours = plain_loop(warm_up.model.model), LocalReasoner(warm_up.model)
    plain(warm_up)
    await ours.send(warm_up)
    seconds, agree = [0.0, 0.0], 0
    # In turns, so that both meet the same load on the machine. A wave is about as large as a race's.
    for start in range(0, len(requests), 24):
        wave, started = requests[start : start + 24], time.monotonic()
        expected, between = [plain(request) for request in wave], time.monotonic()
        replies = await asyncio.gather(*map(ours.send, wave))
        seconds = [seconds[0] + between - started, seconds[1] + time.monotonic() - between]
        agree += sum(reply.text == text for reply, text in zip(replies, expected, strict=True))
    rates = [len(requests) / spent for spent in seconds]
    print(
        f"{best_hardware()}: plain {rates[0]:.2f} episodes a second, ours {rates[1]:.2f}: {rates[1] / rates[0]:.2f} x"
    )
    print(f"{agree} of {len(requests)} replies are the same to the letter")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
