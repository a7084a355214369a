"""Batched generation with a transformers vision-language model."""

import sys
import time
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForImageTextToText, AutoProcessor
from transformers.utils.logging import disable_progress_bar

from strategy_search.executors.backends.downloads import revision_of, weights_folder
from strategy_search.executors.backends.eight_bits import narrow
from strategy_search.executors.backends.local_reading import Reader, cache_of
from strategy_search.executors.backends.local_writing import Choice, FreeText, Writer
from strategy_search.executors.calls import Part, Reply, Request, Usage

_ONE_TILE_FAMILIES = ("idefics3", "smolvlm")


def best_hardware() -> tuple[str, Any]:
    if torch.cuda.is_available():
        return "cuda", torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float16
    if torch.backends.mps.is_available():
        return "mps", torch.float16
    # Without its own instructions, a processor is slower in bfloat16 than in float32.
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "cpu", torch.bfloat16 if native else torch.float32


def chat(request: Request) -> list[dict[str, Any]]:
    """The request in the form that chat templates take."""
    turns: list[tuple[str, Sequence[Part]]] = [("system", (request.system,))] if request.system else []
    turns += [(message.role, message.parts) for message in request.messages]
    return [
        {
            "role": role,
            "content": [{"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in parts],
        }
        for role, parts in turns
    ]


def _attend_head_by_head(_: Any, query: Any, key: Any, value: Any, mask: Any, scaling: float, **__: Any) -> Any:
    """Unmasked attention over one picture, which is all that a whole tile needs.

    One head's scores fit a processor's cache, where plain products in bfloat16 beat torch's fused kernel twice over.
    """
    heads = zip((query[0] * scaling).contiguous(), key[0].contiguous(), value[0].contiguous(), strict=True)
    return torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in heads], dim=1)[None], None


class Engine:
    def __init__(self, name: str) -> None:
        if not sys.stderr.isatty():
            disable_progress_bar()
        folder, (device, dtype) = weights_folder(name), best_hardware()
        self._model = AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype).to(device).eval()
        self._processor = AutoProcessor.from_pretrained(folder)
        self._tokenizer = self._processor.tokenizer
        self._tokenizer.padding_side = "left"
        ends = self._model.generation_config.eos_token_id
        self._ends = {self._tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._reader: Reader | None = None
        if self._model.config.model_type in _ONE_TILE_FAMILIES:
            self._reader, images = Reader(self._model, revision_of(name)), self._processor.image_processor
            # Tiles cost 17 times as much, and without them there is no need to enlarge a picture first.
            images.do_image_splitting, images.size = False, images.max_image_size
            # Not the language model, whose probabilities would move by up to a quarter.
            narrow(self._model.base_model.vision_model)
            if (device, dtype) == ("cpu", torch.bfloat16):
                AttentionInterface.register("head_by_head", _attend_head_by_head)
                self._model.base_model.vision_model.set_attn_implementation("head_by_head")

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """The requests have equally many pictures. Each reply's time is an equal share, kept work included."""
        started, saved = time.monotonic(), self._seconds_saved()
        images = [[picture.open() for picture in request.pictures] for request in requests]
        inputs = self._processor(
            text=list(map(self._prompt, requests)),
            images=images if images[0] else None,
            padding=True,
            return_tensors="pt",
        ).to(self._model.device)
        lengths = inputs["attention_mask"].sum(dim=1).tolist()
        room = self._model.config.get_text_config().max_position_embeddings - max(lengths)
        if room < 1:
            if len(requests) > 1:
                return [reply for request in requests for reply in self.generate([request])]
            return [Reply(finish="refused", text=f"{lengths[0]} tokens do not fit the model's context", usage=Usage())]
        writers: list[Writer] = [
            Choice(request, self._tokenizer)
            if request.choices
            else FreeText(request, self._tokenizer, self._ends, min(request.model.max_output_tokens, room))
            for request in requests
        ]
        with torch.inference_mode():
            self._write(self._read(requests, dict(inputs), lengths), writers, room)
        share = (time.monotonic() - started + self._seconds_saved() - saved) / len(requests)
        unfinished = Reply(finish="cut_off")
        return [
            (writer.reply or unfinished).model_copy(
                update={"usage": Usage(input_tokens=length, output_tokens=writer.written), "seconds": share}
            )
            for writer, length in zip(writers, lengths, strict=True)
        ]

    def _read(self, requests: Sequence[Request], inputs: dict[str, Any], lengths: Sequence[int]) -> dict[str, Any]:
        """Where it can be done, each prompt is read alone up to its last token, and so with no padding."""
        if not self._reader:
            return inputs
        digests = (picture.digest for request in requests for picture in request.pictures)
        tiles = dict(zip(digests, chain(*inputs.get("pixel_values", ())), strict=True))
        rows = zip(requests, inputs["input_ids"], lengths, strict=True)
        states = self._reader.states([(ids[-length:-1].tolist(), one.pictures) for one, ids, length in rows], tiles)
        return {"input_ids": inputs["input_ids"], "attention_mask": inputs["attention_mask"], "cache": cache_of(states)}

    def _write(self, inputs: dict[str, Any], writers: Sequence[Writer], room: int) -> None:
        def steer(tokens: Any, logits: Any) -> Any:
            chances = logits.float().softmax(-1).cpu()
            picked = [0 if writer.reply else writer.pick(row) for writer, row in zip(writers, chances, strict=True)]
            return torch.nn.functional.one_hot(torch.tensor(picked), logits.shape[-1]).to(logits)

        def have_ended(tokens: Any, scores: Any, **_: Any) -> Any:
            return torch.tensor([writer.reply is not None for writer in writers], device=tokens.device)

        self._model.generate(
            **inputs,
            max_new_tokens=room,
            do_sample=False,
            logits_processor=[steer],
            stopping_criteria=[have_ended],
            pad_token_id=self._tokenizer.pad_token_id,
        )

    def _prompt(self, request: Request) -> str:
        turns = chat(request)
        # Text that spells a control token, such as <image>, must stay text.
        for part in (part for turn in turns for part in turn["content"] if "text" in part):
            for token in self._tokenizer.all_special_tokens:
                part["text"] = part["text"].replace(token, f"{token[0]} {token[1:]}")
        return str(self._processor.apply_chat_template(turns, add_generation_prompt=True))

    def _seconds_saved(self) -> float:
        return self._reader.seconds_saved if self._reader else 0
