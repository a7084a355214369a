"""Fine-tuning conversations: OpenAI's `messages`, and the `conversations` of LLaVA and ShareGPT."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.metrics.reading import whole_answer
from strategy_search.tasks.cells import Cells, PictureReader, label_of, list_of, text_of
from strategy_search.tasks.fields import IMAGE_COLUMNS, ItemReader
from strategy_search.tasks.rows import Row, rewritten

COLUMNS = ("messages", "conversations")
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_PLACEHOLDER = "<image>"
_INLINE_PICTURE = re.compile(r"(?:Picture \d{1,3}: ?)?<img>([^<>]{1,1000})</img>\n?")
_OUTER_PLACEHOLDERS = re.compile(r"\A(?:<image>\s*)+|(?:<image>\s*){1,100}\Z")


def is_chat(cells: Cells) -> bool:
    return any(name in cells for name in COLUMNS) and "question" not in cells and "answer" not in cells


def plain_rows(rows: Iterable[Row], reader: ItemReader) -> Iterator[Row]:
    """A row for each question of a conversation, with the pictures shown up to there."""
    ids: Counter[str] = Counter()

    def plain(row: Row) -> Iterator[Row]:
        turns, name = list(_turns(row.cells, reader)), label_of(row.cells, "id")
        if not turns:
            raise BadInput("the conversation has no message from the user, or only replies of weight 0")
        if len(turns) > 1:
            reader.remarks["turns"] = "Each question of a conversation is an item, asked without the turns before it."
        others = {key: cell for key, cell in row.cells.items() if key not in (*COLUMNS, *IMAGE_COLUMNS, "system")}
        for number, turn in enumerate(turns, start=1):
            where = f"{row.where} turn {number}" if len(turns) > 1 else row.where
            # LLaVA's own files name a conversation after its picture, so an id may come again.
            ids[name] += 1
            if reader.needs_answer and "answer" not in turn:
                yield Row(where, fault="no message from the assistant gives the answer")
            else:
                yield Row(where, others | turn | {"id": f"{name}#{ids[name]}" if name and ids[name] > 1 else name})

    return rewritten(rows, plain)


def _turns(cells: Cells, reader: ItemReader) -> Iterator[dict[str, Any]]:
    listed = [value for name in IMAGE_COLUMNS for value in reader.pictures.values(cells.get(name))]
    pictures = [_located(value, reader.pictures) for value in listed]
    system = [text_of(cells.get("system"), "system")]
    asked: list[str] = []

    def turn() -> dict[str, Any]:
        if not pictures and any(_PLACEHOLDER in text for text in asked):
            raise BadInput(f"its text has {_PLACEHOLDER}, but no `image` or `images` field gives the picture")
        question = "\n".join(filter(None, map(_without_placeholders, asked))) or reader.question
        return {"question": "\n\n".join(filter(None, [*system, question])), "images": list(pictures)}

    for message in list_of(cells.get("messages") or cells.get("conversations"), ""):
        if not isinstance(message, Mapping) or not (role := message.get("role") or message.get("from")):
            raise BadInput("each message should have `role` and `content`, or `from` and `value`")
        role = text_of(role, "role").lower()
        role = _ROLES.get(role, role)
        text, shown = _content(message["content"] if "content" in message else message.get("value"))
        if role == "system":
            system.append(text)
        elif role == "user":
            shown += [_located(path, reader.pictures) for path in _INLINE_PICTURE.findall(text)]
            asked.append(_INLINE_PICTURE.sub("", text))
            pictures += [picture for picture in shown if picture not in listed]
        elif role == "assistant" and asked and text and not message.get("tool_calls"):
            # A weight of 0 marks a reply that is not to be learnt from.
            if message.get("weight") != 0:
                yield turn() | {"answer": whole_answer(text)}
            asked = []
    if asked:
        yield turn()


def _content(content: object) -> tuple[str, list[object]]:
    """A message's text and its pictures."""
    texts, pictures = [], []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, Mapping):
            texts.append(text_of(part, "content"))
        elif "text" in (kind := text_of(part.get("type", "text"), "type").lower()):
            texts.append(text_of(part.get("text"), "content"))
        elif "image" not in kind:
            raise BadInput(f"a message has a part of type {kind[:40]!r}, and only text and pictures are read")
        elif picture := next(filter(None, map(part.get, ("image_url", "image", "url", "path"))), None):
            pictures.append(picture.get("url", picture) if isinstance(picture, Mapping) else picture)
        elif set(filter(part.get, part)) - {"type", "index"}:
            raise BadInput("a message's picture is neither a path nor a data: URL")
    return "\n".join(filter(None, texts)), pictures


def _without_placeholders(text: str) -> str:
    """One inside a sentence becomes the picture's number, so that the sentence still says which is meant."""
    inner = _OUTER_PLACEHOLDERS.sub("", text)
    if text.count(_PLACEHOLDER) == 1:
        return inner.replace(f"{_PLACEHOLDER}\n", "").replace(_PLACEHOLDER, "").strip()
    numbers = count(1 + text[: text.find(inner[:20])].count(_PLACEHOLDER))
    return re.sub(_PLACEHOLDER, lambda _: f"image {next(numbers)}", inner).strip()


def _located(value: object, pictures: PictureReader) -> object:
    """Trainers are told the folder of pictures apart from the file, and it is most often `images`."""
    if isinstance(value, str) and not pictures.is_file(value) and pictures.is_file(f"images/{value}"):
        return f"images/{value}"
    return value
