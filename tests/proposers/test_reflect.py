import asyncio
import json
from types import SimpleNamespace

import pytest
from PIL import Image

from strategy_search.executors.calls import Reply
from strategy_search.kernel.errors import RunStopped
from strategy_search.proposers.reflect import MAX_ASKS, propose

ONE, TWO = ({"name": name, "guidance": f"Do {name}."} for name in ("one", "two"))


def written(*candidates):
    return json.dumps({"diagnosis": "Too small.", "candidates": candidates})


@pytest.fixture
def ask(brief_of):
    def ask(*replies):
        requests = []

        async def call(request, purpose):
            requests.append(request)
            reply = replies[len(requests) - 1]
            return SimpleNamespace(reply=Reply(text=reply) if isinstance(reply, str) else reply)

        brief = brief_of([Image.new("RGB", (30, 30), colour) for colour in ("red", "blue")], wanted=2)
        return asyncio.run(propose(SimpleNamespace(gateway=SimpleNamespace(call=call)), brief)), requests

    return ask


def names(proposal):
    return [candidate.strategy.name for candidate in proposal.candidates]


def test_one_call_shows_the_tools_the_pictures_and_the_scores(ask):
    proposal, (request,) = ask(
        written(ONE | {"parent": "baseline", "rationale": "Because."}, TWO | {"parent": "nobody"})
    )
    text = "\n".join(part for part in request.messages[0].parts if isinstance(part, str))
    assert [picture.width for picture in request.pictures] == [30, 9, 30, 9]
    assert all(phrase in text for phrase in ("Trace 1: FAILURE", "Trace 2: SUCCESS", "Right answer: x", "merit 0.25"))
    assert "trim(image, margin=0.05)" in request.system
    assert "generate_image" not in request.system
    assert proposal.diagnosis == "Too small."
    assert [(one.parent, one.rationale) for one in proposal.candidates] == [("baseline", "Because."), (None, "")]


@pytest.mark.parametrize(
    "reply",
    [
        f"Use {{this}}:\n```json\n{written(ONE, TWO)}\n```\nGood luck {{:}}",
        json.dumps({"candidates": [ONE, TWO, {"name": "spare"}]}),
        written(ONE, TWO).replace("Do one.", "Do\none."),
    ],
)
def test_replies_are_read_as_models_write_them(ask, reply):
    assert names(ask(reply)[0]) == ["one", "two"]


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (ONE | {"name": "again"}, "the same as 'one'"),
        ({"name": "nothing-new"}, "the same as 'baseline'"),
        ({"name": "x", "opening": "display("}, "opening: is not valid Python"),
        ({"name": "x", "opening": "generate_image('x')"}, "needs a [generator]"),
        ({"name": "x", "max_turns": 0}, "max_turns"),
        ({"name": "x", "guidence": "Typo."}, "guidence: unknown key"),
        ({"name": "x", "example_traces": [1]}, "not a successful trace"),
        ({"name": "x", "extends": "written-mmsi"}, "known method"),
        ({"name": "x", "examples": [{"question": "?", "answer": "!", "images": ["a.png"]}]}, "cannot be given by name"),
        ("just text", "Candidate 2 is not valid"),
    ],
)
def test_a_bad_candidate_is_asked_for_again(ask, bad, told):
    proposal, (_, again) = ask(written(ONE, bad), written(TWO))
    assert names(proposal) == ["one", "two"]
    assert told in again.messages[-1].parts[0]
    assert "Write 1 more" in again.messages[-1].parts[0]


def test_a_cut_off_reply_keeps_only_its_whole_candidates(ask):
    cut = Reply(
        text=written(ONE, {"name": "half", "guidance": "Whole.", "opening": "print(1)"})[:-12], finish="cut_off"
    )
    proposal, (_, again) = ask(cut, written(TWO))
    assert names(proposal) == ["one", "two"]
    assert "cut off" in again.messages[-1].parts[0]


def test_asking_again_has_an_end(ask):
    with pytest.raises(RunStopped, match=r"no usable candidate in 3 tries .*not valid JSON"):
        ask(*["I would rather not."] * MAX_ASKS)


def test_a_taken_name_is_made_unique(ask):
    assert names(ask(written(ONE | {"name": "baseline"}, TWO | {"name": "baseline"}))[0]) == [
        "baseline-2",
        "baseline-3",
    ]


def test_a_successful_trace_becomes_a_worked_example(ask):
    proposal, _ = ask(written(ONE | {"example_traces": [2]}, TWO | {"parent": "one", "keep_examples": True}))
    (example,), kept = (candidate.strategy.examples for candidate in proposal.candidates)
    assert (example.question, example.answer, example.images[0].open().getpixel((0, 0))) == (
        "Question 1",
        "x",
        (0, 0, 255),
    )
    assert [(turn.thought, len(turn.images)) for turn in example.turns] == [("Look.", 1), ("So.", 0)]
    assert kept == (example,)


def test_a_refusal_stops_the_run_with_its_reason(ask):
    with pytest.raises(RunStopped, match="too many images"):
        ask(Reply(finish="refused", text="too many images"))
