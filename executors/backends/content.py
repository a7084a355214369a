"""Small conversions that several back ends share."""

import base64
from collections.abc import Sequence
from typing import Any

from strategy_search.executors.calls import Message, Part
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture

Json = dict[str, Any]
EMPTY = "(empty)"


def given(**options: object) -> Json:
    """Without the unset ones, which an SDK would send as null."""
    return {name: value for name, value in options.items() if value is not None}


def text_of(message: Message) -> str:
    return "\n".join(part for part in parts_of(message) if isinstance(part, str))


def parts_of(message: Message) -> list[Part]:
    """Providers refuse empty text and empty messages, which a reply that was cut off can leave in a history."""
    return [part for part in message.parts if part != ""] or [EMPTY]


def data_url(picture: Picture) -> str:
    return f"data:{picture.mime};base64,{base64.b64encode(picture.data).decode()}"


def received_picture(data: bytes) -> Picture:
    """Raises `ValueError` for damaged bytes, which must be asked for again and never recorded."""
    try:
        picture = Picture.from_bytes(data)
        picture.open()
    except BadInput as error:
        raise ValueError(str(error)) from error
    return picture


def chat_messages(system: str, messages: Sequence[Message]) -> list[dict[str, object]]:
    """In the form that Chat Completions takes."""
    first: list[dict[str, object]] = [{"role": "system", "content": system}] if system else []
    return [*first, *map(_chat_message, messages)]


def _chat_message(message: Message) -> dict[str, object]:
    parts = parts_of(message)
    if message.role == "assistant" or all(isinstance(part, str) for part in parts):
        return {"role": message.role, "content": text_of(message)}
    content = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": data_url(part)}}
        for part in parts
    ]
    return {"role": message.role, "content": content}
