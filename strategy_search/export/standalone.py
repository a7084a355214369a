"""What an exported skill's script runs: a strategy's code and messages, with no sandbox and no model.

An export carries a copy of this module and of all that it imports, so it must import nothing that it can do without.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import tempfile
from collections.abc import Awaitable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import cached_property
from importlib import import_module
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from PIL import Image
from pydantic import BaseModel, Field, TypeAdapter

from strategy_search.executors.backends.content import chat_messages
from strategy_search.executors.calls import Model, Reply, Request
from strategy_search.executors.conversation import Conversation
from strategy_search.executors.replies import split_reply
from strategy_search.executors.sandbox import cell, host, namespace, wire
from strategy_search.executors.sandbox.settings import SandboxSettings, Start
from strategy_search.executors.toolkits.toolkit import Answer, Service, ToolError
from strategy_search.kernel.episode import Asked, Guessed
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Framing, Strategy, Turn, load_strategy

NEEDS_A_MODEL = 3
# Here the time of the tools' own models counts too.
_CELL_SECONDS = 600
_PLOTTING = re.compile("matplotlib|pylab|plan_drawing")
# What a host with no environment and no segmenter answers. The tools then do without.
_PLAIN_ANSWERS = {"is_environment": False, "is_scene": False, "segment_at": None}


class _Said(BaseModel):
    """A reply of the caller's own model."""

    text: str
    confidence: float | None = Field(None, ge=0, le=1)


class _NeedsAModel(Exception):
    pass


class _NeedsAPicture(Exception):
    pass


class _NeedsReplies(Exception):
    pass


class _Host(wire.Stream):
    """Stands where a sandbox's owner would, and is its services' scope. Its only models are its caller's."""

    def __init__(self, strategy: Strategy, item: Item, drawn: Sequence[Picture], said: Sequence[_Said]) -> None:
        self.strategy, self.framing, self.item, self.seconds = strategy, strategy.framing, item, 0.0
        self.reasoner, self.lesson = Model(provider="local"), None
        self.asked: list[Asked] = []
        self.guesses: list[Guessed] = []
        self.services: dict[str, Service] = {}
        self._drawn, self.said = list(drawn), [Reply(**dict(one)) for one in said]
        self.unmet: Exception | None = None

    @cached_property
    def encoders(self) -> object:
        from strategy_search.executors.learning.encoders import LocalEncoders  # Only a skill that has learnt has it.

        return LocalEncoders()

    async def call(self, *requests: Request) -> list[Reply]:
        if lacking := requests[len(self.said) :]:
            raise _NeedsReplies(*lacking)
        return [self.said.pop(0) for _ in requests]

    def send(self, parts: Sequence[bytes]) -> None:
        self._request = json.loads(parts[0][wire.LENGTH.size :])
        self._pixels = parts[1:]

    def receive(self) -> tuple[dict[str, Any], list[bytes]]:
        try:
            value, pictures = self._serve(self._request["service"], self._request["arguments"])
            return {"value": value}, [picture.data for picture in pictures]
        except ToolError as error:
            return {"error": str(error)}, []
        except Exception as need:  # It is not the code's to catch.
            self.unmet = self.unmet or need
            return {"error": "there is no model here"}, []

    def _serve(self, name: str, arguments: dict[str, Any]) -> Answer:
        if name in _PLAIN_ANSWERS:
            return _PLAIN_ANSWERS[name], ()
        sent = zip(self._request["sizes"], self._pixels, strict=True)
        pictures = [Picture.from_image(Image.frombytes("RGB", size, data)) for size, data in sent]
        if name in self.services:
            return asyncio.run(_awaited(self.services[name](arguments, pictures)))
        if name != "generate_image":
            raise _NeedsAModel(name)
        if not self._drawn:
            raise _NeedsAPicture(arguments["prompt"], pictures)
        return None, [self._drawn.pop(0)]


class _Interpreter:
    def __init__(self, start: Start, owner: _Host) -> None:
        cell.redirect_viewers()
        host.link.stream = self.host = owner
        variables = namespace.variables(start, owner.item.images)
        limits = SandboxSettings()
        self._notebook = cell.Notebook(variables, seconds=_CELL_SECONDS, memory_mib=limits.memory_mib)
        self.raised = False

    def run(self, code: str) -> Turn:
        # The notebook takes both streams, and these give them back.
        with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr):
            text, raised = self._notebook.run(code)
        if self.host.unmet:
            raise self.host.unmet
        self.raised = raised and not host.link.final
        images = tuple(Picture.from_image(image) for image in host.link.shown)
        return Turn(code=code, observation=text, images=images)

    def answer(self) -> dict[str, object]:
        """Empty unless the code has called `final_answer`."""
        if not host.link.final:
            return {}
        text, confidence = host.link.final
        options = dict(zip(ascii_uppercase, self.host.item.choices, strict=False))
        named = (one for spelt in (str, str.casefold) for one in options if spelt(options[one]) == spelt(text))
        letter, answered_by = next(named, text if text in options else None), "model" if self.host.asked else "code"
        key = letter if options else text
        accepted = key is not None
        if acceptance := self.host.strategy.acceptance:
            confidence, accepted = acceptance.judge(confidence, answered_by, key)
        told = {"choice": letter, "confidence": confidence, "accepted": accepted, "answered_by": answered_by}
        return {"answer": options.get(letter or "", text), **told}


def main(skill: Path, modules: list[str], hosts: list[str]) -> int:
    """`modules` hold the tools, and `hosts` the services that need no model of ours."""
    options = _options().parse_args()
    is_chat = options.chat is not None
    try:
        strategy = load_strategy(skill)
        if strategy.framing is None:
            raise BadInput("strategy.json has lost its `framing`: export it again")
        item, drawn = _item(strategy, options), [Picture.from_file(path) for path in options.drawn]
        blocks = [path.read_text(encoding="utf-8-sig") for path in options.code]
        sources = strategy.framing.own_toolkits
        start = Start(modules=tuple(modules), sources=sources, seed=0, question=item.question, choices=item.choices)
        replies = TypeAdapter(list[str | _Said]).validate_json(sys.stdin.read()) if is_chat else options.said
        owner = _Host(strategy, item, drawn, [_Said(text=one) if isinstance(one, str) else one for one in replies])
        for name in hosts:
            owner.services |= import_module(name).services(owner)
        _prepare_plotting([strategy.opening, *blocks, *replies, *sources.values()])
        interpreter = _Interpreter(start, owner)
        opening = interpreter.run(strategy.opening) if strategy.opening else None
        if is_chat:
            messages = _next_messages(strategy, strategy.framing, opening, interpreter)
            print(json.dumps(messages or interpreter.answer() or None))
            return 0
        last = [opening or Turn(), *(interpreter.run(block) for block in blocks if not host.link.final)][-1]
        paths = _save(list(map(strategy.framing.as_sent, last.images)), options.out)
        print(json.dumps(interpreter.answer() | {"observation": last.observation, "images": paths}, indent=2))
        return int(interpreter.raised)
    except _NeedsReplies as need:
        if is_chat:
            print(json.dumps(chat_messages("", need.args[0].messages)))
            return 0
        _ask_the_caller(need.args, options.out)
    except _NeedsAPicture as need:
        _order_a_picture(need.args[0], _save(need.args[1], options.out), on_stdout=is_chat)
    except _NeedsAModel as need:
        print(
            f"The code needs a model that this script lacks ({need}). `strategy-search apply` has it.", file=sys.stderr
        )
    except (BadInput, RunStopped, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return NEEDS_A_MODEL


async def _awaited(answer: Awaitable[Answer]) -> Answer:
    return await answer


def _item(strategy: Strategy, options: argparse.Namespace) -> Item:
    """The export's own question comes with its own choices."""
    facts = strategy.provenance or {}
    question = options.chat or options.question or facts.get("question") or ""
    choices = options.choice or (facts.get("choices", ()) if question == facts.get("question") else ())
    images = tuple(map(Picture.from_file, options.images))
    return Item(id="", question=question, answer="", images=images, choices=choices)


def _prepare_plotting(texts: Sequence[object]) -> None:
    os.environ["MPLBACKEND"] = "agg"
    if any(_PLOTTING.search(str(text)) for text in texts):
        import matplotlib

        matplotlib.rcdefaults()
        cell.redirect_figures()


def _next_messages(
    strategy: Strategy, framing: Framing, opening: Turn | None, interpreter: _Interpreter
) -> list[Any] | None:
    """None once the code, or the last of the model's replies, has ended the episode."""
    conversation = Conversation(strategy, framing, interpreter.host.item, opening)
    for turn in range(1, strategy.max_turns + 1):
        if host.link.final:
            break
        if not interpreter.host.said:
            return chat_messages(conversation.system, conversation.messages(last_turn=turn == strategy.max_turns))
        _, code = split_reply((reply := interpreter.host.said.pop(0)).text)
        if not (code and framing.tools_offered and turn < strategy.max_turns):
            again = () if interpreter.host.said else conversation.asking_for_json(reply, turn == strategy.max_turns)
            return chat_messages(conversation.system, again) if again else None
        conversation.add(reply, interpreter.run(code))
    return None


def _save(pictures: Sequence[Picture], folder: Path | None) -> list[str]:
    if not pictures:
        return []
    folder = folder or Path(tempfile.mkdtemp(prefix="pictures-"))
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{picture.digest[:12]}.{picture.format}" for picture in pictures]
    for path, picture in zip(paths, pictures, strict=True):
        path.write_bytes(picture.data)
    return list(map(str, paths))


def _ask_the_caller(requests: Sequence[Request], folder: Path | None) -> None:
    folder = folder or Path(tempfile.mkdtemp(prefix="pictures-"))
    questions = [{"prompt": one.messages[0].parts[-1], "images": _save(one.pictures, folder)} for one in requests]
    cure = "Answer each, then run the same command with `--said ANSWER` added for each, in order."
    print(f"The code has questions for a model, which this script lacks. {cure}", file=sys.stderr)
    print(json.dumps({"questions": questions}, indent=2))


def _order_a_picture(prompt: str, inputs: Sequence[str], on_stdout: bool) -> None:
    """`on_stdout` repeats the order where a program reads it."""
    order = json.dumps({"prompt": prompt, "images": inputs})
    print(
        "The code needs an image model, which this script lacks. Have one draw the picture below, then run the same "
        f"command with `--drawn FILE` added.\n{order}",
        file=sys.stderr,
    )
    if on_stdout:
        print(order)


def _options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Run the strategy's opening, then any code of your own, and print what the last block showed.",
        epilog="There is no sandbox: the code runs with all your rights. "
        f"Exit codes: 0 done, 1 the code raised, 2 bad input, {NEEDS_A_MODEL} the code needs a model.",
    )
    add = parser.add_argument
    add("images", nargs="*", type=Path, metavar="IMAGE", help="image_1, image_2, ...")
    add("--out", type=Path, metavar="DIR", help="where to save the pictures (default: a new temporary folder)")
    add("--code", type=Path, action="append", default=[], metavar="FILE", help="a further block; repeatable")
    add("--drawn", type=Path, action="append", default=[], metavar="FILE", help="generate_image's result; repeatable")
    add("--said", action="append", default=[], metavar="TEXT", help="the answer to the code's question; repeatable")
    add(
        "--chat",
        metavar="QUESTION",
        help="read the model's replies so far as a JSON list on stdin, and print the Chat Completions messages to "
        "send next. At the end it prints the code's answer as an object, or null when the last reply is the answer",
    )
    add("--question", default="", metavar="TEXT", help="what is asked (default: the export's own question)")
    add("--choice", action="append", default=[], metavar="TEXT", help="an option of the question; repeatable")
    return parser
