"""Reads prompts into a small model's cache, without encoding a picture or reading a prefix twice."""

import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

import torch
from safetensors.torch import load, save
from transformers import DynamicCache
from transformers.modeling_outputs import BaseModelOutputWithPooling

from strategy_search.executors import kept
from strategy_search.executors.backends.cores import on_a_core_each
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.pictures import Picture

# About 330 MB for SmolVLM-500M in float32.
_REMEMBERED_TOKENS = 4096


class Reader:
    """For the families that encode each picture alone, into a fixed number of tokens."""

    def __init__(self, model: Any, revision: str | None) -> None:
        self._model, self._weights = model.base_model, [revision, str(model.dtype)]
        # By each token and the picture that it stands for: its states, as (layer, key or value, head, token, width).
        self._read: OrderedDict[tuple[tuple[int, str], ...], torch.Tensor] = OrderedDict()
        self.seconds_saved = 0.0
        """What the kept encodings that it has used took when they were made."""

    def encode(self, tiles: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """By the picture's digest. It is most of the work on a short prompt, so it is kept from one run to the next."""
        keys = {digest: fingerprint(["tile", self._weights, digest]) for digest in tiles}
        found = {digest: result for digest, key in keys.items() if (result := kept.find(key))}
        self.seconds_saved += sum(result.seconds for result in found.values())
        new, started = [digest for digest in tiles if digest not in found], time.monotonic()
        features = on_a_core_each(self._features, [tiles[digest] for digest in new], self._model.device.type)
        seconds = time.monotonic() - started
        for digest, rows in zip(new, features, strict=True):
            found[digest] = kept.Kept(save({"rows": rows}), seconds / len(new))
            kept.keep(keys[digest], found[digest])
        return {digest: load(result.data)["rows"].to(self._model.device) for digest, result in found.items()}

    def states(self, tokens: torch.Tensor, pictures: Sequence[Picture], encodings: Mapping[str, Any]) -> torch.Tensor:
        """Of one prompt, which has no padding."""
        is_picture = tokens == self._model.config.image_token_id
        each = int(is_picture.sum()) // max(len(pictures), 1)
        digests = (picture.digest for picture in pictures for _ in range(each))
        key = tuple(
            (token, next(digests) if seen else "") for token, seen in zip(tokens.tolist(), is_picture, strict=True)
        )
        shared, nearest = max(((_shared(key, old), old) for old in self._read), default=(0, ()))
        if shared:
            self._read.move_to_end(nearest)
        if shared == len(key):
            return self._read[nearest][..., :shared, :]

        encoded = None
        if is_picture[shared:].any():
            whole, begun = divmod(int(is_picture[:shared].sum()), each)
            rows = torch.cat([encodings[picture.digest] for picture in pictures[whole:]])
            encoded = {"image": BaseModelOutputWithPooling(pooler_output=[rows[begun:]])}
        cache = cache_of([self._read[nearest][..., :shared, :]]) if shared else DynamicCache()
        self._model(input_ids=tokens[None, shared:], mm_encoder_outputs=encoded, cache=cache, use_cache=True)
        states = self._read[key] = torch.stack([torch.cat([keys, values]) for keys, values, _ in cache])
        while len(self._read) > 1 and sum(map(len, self._read)) > _REMEMBERED_TOKENS:
            self._read.popitem(last=False)
        return states

    def _features(self, tile: torch.Tensor) -> torch.Tensor:
        return self._model.get_image_features(tile[None, None]).pooler_output[0].cpu()


def _shared(one: Sequence[object], other: Sequence[object]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def cache_of(prompts: Sequence[torch.Tensor]) -> DynamicCache:
    """Their states as one batch, padded on the left."""
    longest = max(states.shape[-2] for states in prompts)
    padded = [torch.nn.functional.pad(states, (0, 0, longest - states.shape[-2], 0)) for states in prompts]
    return DynamicCache([(keys, values) for keys, values in torch.stack(padded, dim=2)])
