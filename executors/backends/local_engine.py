"""Batched generation with a transformers vision-language model."""

import sys
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForImageTextToText, AutoProcessor
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils.logging import disable_progress_bar

from strategy_search.executors.calls import Part, Reply, Request, Usage
from strategy_search.kernel.pictures import Picture

_STOP = "</answer>"
_REMEMBERED_PICTURES = 1024
# These encode each picture alone, into a fixed number of tokens, so a picture's encoding can be kept.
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
        device, dtype = best_hardware()
        self._model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype).to(device).eval()
        self._processor = AutoProcessor.from_pretrained(name)
        self._tokenizer = self._processor.tokenizer
        self._tokenizer.padding_side = "left"
        self._one_tile = self._model.config.model_type in _ONE_TILE_FAMILIES
        self._encodings: OrderedDict[Picture, Any] = OrderedDict()
        if self._one_tile:
            images = self._processor.image_processor
            # Tiles cost 17 times as much, and without them there is no need to enlarge a picture first.
            images.do_image_splitting, images.size = False, images.max_image_size
            if (device, dtype) == ("cpu", torch.bfloat16):
                AttentionInterface.register("head_by_head", _attend_head_by_head)
                self._model.base_model.vision_model.set_attn_implementation("head_by_head")

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """The requests have equal settings and equally many pictures."""
        first = requests[0]
        torch.manual_seed(first.sample)
        with torch.inference_mode():
            inputs = self._inputs(requests)
            length = inputs["input_ids"].shape[1]
            room = self._model.config.get_text_config().max_position_embeddings - length
            cap = min(first.model.max_output_tokens, room)
            if cap < 1:
                if len(requests) > 1:
                    return [reply for request in requests for reply in self.generate([request])]
                return [Reply(finish="refused", text=f"{length} tokens do not fit the model's context", usage=Usage())]
            output = self._model.generate(
                **inputs,
                max_new_tokens=cap,
                do_sample=first.sample > 0,
                stopping_criteria=[self._answered],
                pad_token_id=self._tokenizer.pad_token_id,
            )
        prompt_tokens = inputs["attention_mask"].sum(dim=1).tolist()
        return [
            self._reply(tokens.tolist(), count, cap)
            for tokens, count in zip(output[:, length:], prompt_tokens, strict=True)
        ]

    def _inputs(self, requests: Sequence[Request]) -> dict[str, Any]:
        prompts = [self._prompt(request) for request in requests]
        images = [[picture.open() for picture in request.pictures] for request in requests]
        batch = self._processor(text=prompts, images=images if images[0] else None, padding=True, return_tensors="pt")
        inputs = dict(batch.to(self._model.device))
        if self._one_tile and images[0]:
            pixels, _ = inputs.pop("pixel_values"), inputs.pop("pixel_attention_mask", None)
            rows = [
                torch.cat([self._encode(picture, tile) for picture, tile in zip(request.pictures, tiles, strict=True)])
                for request, tiles in zip(requests, pixels, strict=True)
            ]
            inputs["mm_encoder_outputs"] = {"image": BaseModelOutputWithPooling(pooler_output=rows)}
        return inputs

    def _prompt(self, request: Request) -> str:
        turns = chat(request)
        # Text that spells a control token, such as <image>, must stay text.
        for part in (part for turn in turns for part in turn["content"] if "text" in part):
            for token in self._tokenizer.all_special_tokens:
                part["text"] = part["text"].replace(token, f"{token[0]} {token[1:]}")
        return str(self._processor.apply_chat_template(turns, add_generation_prompt=True))

    def _encode(self, picture: Picture, tile: Any) -> Any:
        if picture not in self._encodings:
            self._encodings[picture] = self._model.base_model.get_image_features(tile[None, None]).pooler_output[0]
            if len(self._encodings) > _REMEMBERED_PICTURES:
                self._encodings.popitem(last=False)
        self._encodings.move_to_end(picture)
        return self._encodings[picture]

    def _answered(self, tokens: Any, scores: Any, **_: Any) -> Any:
        tails = self._tokenizer.batch_decode(tokens[:, -len(_STOP) :])
        return torch.tensor([tail.rstrip().endswith(_STOP) for tail in tails], device=tokens.device)

    def _reply(self, tokens: list[int], prompt_tokens: int, cap: int) -> Reply:
        text = self._tokenizer.decode(tokens, skip_special_tokens=True).strip()
        written = sum(token not in self._tokenizer.all_special_ids for token in tokens)
        usage = Usage(input_tokens=prompt_tokens, output_tokens=written)
        return Reply(text=text, finish="cut_off" if written >= cap else "complete", usage=usage)
