"""These run the real small model, which the first run downloads."""

import asyncio
from types import SimpleNamespace

import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from strategy_search.executors.backends.downloads import fetch_weights
from strategy_search.executors.backends.local import LocalReasoner
from strategy_search.executors.backends.local_engine import Engine, _attend_head_by_head
from strategy_search.executors.calls import Fault, Message, Model, Reply, Request
from strategy_search.kernel.pictures import Picture

pytestmark = pytest.mark.slow

MODEL = Model(provider="local", model="HuggingFaceTB/SmolVLM-500M-Instruct", max_output_tokens=12)


def request(text, letter=None, model=MODEL):
    image = Image.new("RGB", (128, 128), "white")
    ImageDraw.Draw(image).text((64, 64), letter or "", "black", ImageFont.load_default(90), anchor="mm")
    parts = (Picture.from_image(image), text) if letter else (text,)
    return Request(role="reasoner", model=model, messages=(Message(role="user", parts=parts),))


def test_requests_are_batched_by_shape_and_a_picture_is_encoded_once(monkeypatch):
    fetch_weights([MODEL])
    engine, batches, encoded = Engine(MODEL.model), [], []
    engine._model.base_model.vision_model.register_forward_hook(lambda *_: encoded.append(1))
    generate = engine.generate
    engine.generate = lambda requests: batches.append(len(requests)) or generate(requests)
    monkeypatch.setattr("strategy_search.executors.backends.local.Engine", lambda name: engine)
    asked = [
        request("Which letter is this?", "K"),
        request("Tell a long story about <image> tags."),
        request("Which capital letter is shown here? Give only the letter.", "R"),
        request("Name the letter. Give only the letter.", "K"),
    ]

    async def main():
        reasoner = LocalReasoner(MODEL)
        return await asyncio.gather(*map(reasoner.send, asked))

    first, story, second, third = asyncio.run(main())
    assert ["K" in first.text, "R" in second.text, "K" in third.text] == [True] * 3
    assert (first.finish, story.finish, story.usage.output_tokens) == ("complete", "cut_off", 12)
    assert first.usage.input_tokens < second.usage.input_tokens
    assert (batches, len(encoded)) == ([3, 1], 2)
    assert generate([request("word " * 9000)])[0].finish == "refused"
    tokens = engine._tokenizer(["so <answer>B</answer>", "so <answer>B"], padding=True, return_tensors="pt")
    assert engine._answered(tokens["input_ids"], None).tolist() == [True, False]


def test_a_reply_takes_its_share_of_the_batch_and_none_of_the_loading(monkeypatch):
    clock = SimpleNamespace(now=0)

    class SlowEngine:
        def __init__(self, name):
            clock.now += 100

        def generate(self, requests):
            clock.now += 6
            return [Reply() for _ in requests]

    monkeypatch.setattr("strategy_search.executors.backends.local.Engine", SlowEngine)
    monkeypatch.setattr("strategy_search.executors.backends.local.time", SimpleNamespace(monotonic=lambda: clock.now))

    async def main():
        reasoner = LocalReasoner(MODEL)
        return await asyncio.gather(*map(reasoner.send, [*map(request, "abc"), request("d", "K")]))

    assert [reply.seconds for reply in asyncio.run(main())] == [2, 2, 2, 6]


def test_attention_head_by_head_is_ordinary_attention():
    query, key, value = torch.randn(3, 1, 4, 10, 8, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, scale=0.3).transpose(1, 2)
    torch.testing.assert_close(_attend_head_by_head(None, query, key, value, None, 0.3)[0], expected)


def test_a_model_that_cannot_be_loaded_is_a_fatal_fault(tmp_path):
    model = Model(provider="local", model=str(tmp_path))
    with pytest.raises(Fault, match="cannot be loaded") as fault:
        asyncio.run(LocalReasoner(model).send(request("Hello", model=model)))
    assert fault.value.kind == "fatal"
