"""Most of these run the real small model, which the first run downloads."""

import asyncio

import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from strategy_search.executors.backends.local import LocalReasoner
from strategy_search.executors.backends.local_engine import Engine, _attend_head_by_head
from strategy_search.executors.backends.local_writing import Choice, FreeText
from strategy_search.executors.calls import Fault, Message, Model, Request
from strategy_search.kernel.pictures import Picture

pytestmark = pytest.mark.slow

MODEL = Model(provider="local", model="HuggingFaceTB/SmolVLM-500M-Instruct", max_output_tokens=12)


@pytest.fixture(scope="module")
def engine():
    return Engine(MODEL.model)


@pytest.fixture
def counted(engine):
    """The pictures that are encoded, and the shape of each pass through the language model."""
    encoded, passes, model = [], [], engine._model.base_model
    with (
        model.vision_model.register_forward_hook(lambda *_: encoded.append(1)),
        model.text_model.register_forward_hook(lambda _, __, out: passes.append(tuple(out[0].shape[:2]))),
    ):
        engine._reader._read.clear()
        yield encoded, passes


def request(text, letter=None, model=MODEL, **fields):
    image = Image.new("RGB", (128, 128), "white")
    ImageDraw.Draw(image).text((64, 64), letter or "", "black", ImageFont.load_default(90), anchor="mm")
    parts = (Picture.from_image(image), text) if letter else (text,)
    return Request(role="reasoner", model=model, messages=(Message(role="user", parts=parts),), **fields)


def test_requests_are_batched_and_no_picture_or_prefix_is_read_twice(engine, counted, monkeypatch):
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
    encoded, passes = counted
    assert ["K" in first.text, "R" in second.text, "K" in third.text] == [True] * 3
    assert (first.finish, story.finish, story.usage.output_tokens) == ("complete", "cut_off", 12)
    assert first.usage.input_tokens < second.usage.input_tokens
    assert first.seconds == second.seconds != story.seconds
    assert story.confidence < 0.05 < second.confidence < 1
    assert (len(encoded), passes[3]) == (2, (3, 1))
    assert passes[2][1] < 20 < min(passes[0][1], passes[1][1])

    # Another process has only the encoding, and comes to the same.
    engine._reader._read.clear()
    (alone,) = engine.generate(asked[3:])
    assert (alone.text, alone.confidence, len(encoded)) == (third.text, pytest.approx(third.confidence, rel=0.1), 2)

    del passes[:]
    (chosen,) = engine.generate([request("Name the letter. Give only the letter.", "K", choices=("R", "K", "X"))])
    assert (chosen.text, chosen.confidence > 0.9, passes) == ("K", True, [(1, 1)])
    assert engine.generate([request("word " * 9000)])[0].finish == "refused"


def test_a_model_of_another_family_is_read_in_one_padded_batch(engine, monkeypatch):
    asked = [request("What is the capital of France?"), request("Is snow white or black?", choices=("black", "white"))]
    expected = engine.generate(asked)
    monkeypatch.setattr(engine, "_reader", None)
    for reply, same in zip(engine.generate(asked), expected, strict=True):
        assert (reply.text, reply.confidence) == (same.text, pytest.approx(same.confidence, rel=0.1))


def test_a_sampled_reply_does_not_depend_on_its_batch(engine):
    draws = [request("Name any animal.", sample=sample, choices=("dog", "cat", "lion")) for sample in range(1, 7)]
    texts = [reply.text for reply in engine.generate(draws)]
    assert [reply.text for reply in engine.generate(draws[::-1])] == texts[::-1]
    assert len(set(texts)) > 1


def written(writer, tokenizer, *steps):
    for step in steps:
        assert writer.reply is None
        chances = torch.zeros(len(tokenizer))
        for piece, chance in step.items():
            (token,) = tokenizer.encode(piece, add_special_tokens=False)
            chances[token] = chance
        writer.pick(chances)
    return writer.reply.text, round(writer.reply.confidence, 3)


@pytest.mark.parametrize(
    ("choices", "steps", "expected"),
    [
        (("glass", "metal"), [{" glass": 0.15, " Glass": 0.15, " metal": 0.2, " The": 0.5}], ("glass", 0.6)),
        (("a", "A"), [{" a": 0.2, " A": 0.6}], ("A", 0.75)),
        (("1", "10", "2"), [{" ": 1}, {"1": 0.8, "2": 0.2}, {"0": 0.25, ".": 0.75}], ("1", 0.6)),
        (("1", "10", "2"), [{" ": 1}, {"1": 0.8, "2": 0.2}, {"0": 0.75, ".": 0.25}], ("10", 0.6)),
        (("cat", "dog"), [{" The": 1}], ("cat", 0.5)),
    ],
)
def test_a_choice_has_the_probability_of_all_its_spellings(engine, choices, steps, expected):
    writer = Choice(request("Which?", choices=choices), engine._tokenizer)
    assert written(writer, engine._tokenizer, *steps) == expected


def test_free_text_ends_with_its_answer_tag(engine):
    pieces = [{piece: 0.5} for piece in ("<", "answer", ">", "B", "</", "answer", ">")]
    writer = FreeText(request("Which?"), engine._tokenizer, set(), 48)
    assert written(writer, engine._tokenizer, *pieces) == ("<answer>B</answer>", 0.5)


def test_attention_head_by_head_is_ordinary_attention():
    query, key, value = torch.randn(3, 1, 4, 10, 8, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, scale=0.3).transpose(1, 2)
    torch.testing.assert_close(_attend_head_by_head(None, query, key, value, None, 0.3)[0], expected)


def test_a_model_that_cannot_be_loaded_is_a_fatal_fault(tmp_path):
    model = Model(provider="local", model=str(tmp_path))
    with pytest.raises(Fault, match="cannot be loaded") as fault:
        asyncio.run(LocalReasoner(model).send(request("Hello", model=model)))
    assert fault.value.kind == "fatal"
