"""Reads prompts into a small model's cache, without encoding a picture or reading a prefix twice."""

import time
from collections import Counter, OrderedDict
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
_WORTH_WAITING = 16
Prompt = tuple[list[int], Sequence[Picture]]
"""Its tokens, with no padding."""
Key = tuple[tuple[int, str], ...]
"""Each token, and the digest of the picture that it stands for."""


class Reader:
    """For the families that encode each picture alone, into a fixed number of tokens."""

    def __init__(self, model: Any, revision: str | None) -> None:
        self._model, self._weights = model.base_model, [revision, str(model.dtype)]
        # States, as (layer, key or value, head, token, width).
        self._read: OrderedDict[Key, torch.Tensor] = OrderedDict()
        self.seconds_saved = 0.0
        """What the kept encodings that it has used took when they were made."""

    def states(self, prompts: Sequence[Prompt], tiles: Mapping[str, torch.Tensor]) -> list[torch.Tensor]:
        keys, encodings = list(map(self._key, prompts)), self._encode(tiles)
        while unread := [key for key in keys if key not in self._read]:
            begun = self._apart(unread)
            read = on_a_core_each(lambda one: self._read_on(*one, encodings), begun, self._model.device.type)
            self._read.update((key, states) for (key, *_), states in zip(begun, read, strict=True))
        states = [self._read[key] for key in keys]
        for key in keys:
            self._read.move_to_end(key)
        while len(self._read) > 1 and sum(map(len, self._read)) > _REMEMBERED_TOKENS:
            self._read.popitem(last=False)
        return states

    def _key(self, prompt: Prompt) -> Key:
        (tokens, pictures), of_a_picture = prompt, self._model.config.image_token_id
        each = tokens.count(of_a_picture) // max(len(pictures), 1)
        digests = (picture.digest for picture in pictures for _ in range(each))
        return tuple((token, next(digests) if token == of_a_picture else "") for token in tokens)

    def _apart(self, keys: Sequence[Key]) -> list[tuple[Key, int, Key]]:
        """Those to read side by side, each with how much it shares with which remembered prompt.

        One that shares much more with another of them waits, and then begins from that.
        """
        begun: list[tuple[Key, int, Key]] = []
        for key in keys:
            shared, nearest = max(((_shared(key, old), old) for old in self._read), default=(0, ()))
            if all(_shared(key, other) < shared + _WORTH_WAITING for other, *_ in begun):
                begun.append((key, shared, nearest))
        return begun

    def _read_on(self, key: Key, shared: int, nearest: Key, encodings: Mapping[str, torch.Tensor]) -> torch.Tensor:
        if shared == len(key):
            return self._read[nearest][..., :shared, :]
        met, rows = Counter(digest for _, digest in key[:shared]), []
        for _, digest in key[shared:]:
            if digest:
                rows.append(encodings[digest][met[digest] % len(encodings[digest])])
                met[digest] += 1
        encoded = {"image": BaseModelOutputWithPooling(pooler_output=[torch.stack(rows)])} if rows else None
        cache = cache_of([self._read[nearest][..., :shared, :]]) if shared else DynamicCache()
        tokens = torch.tensor([[token for token, _ in key[shared:]]], device=self._model.device)
        self._model(input_ids=tokens, mm_encoder_outputs=encoded, cache=cache, use_cache=True)
        return torch.stack([torch.cat([keys, values]) for keys, values, _ in cache])

    def _encode(self, tiles: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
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

    def _features(self, tile: torch.Tensor) -> torch.Tensor:
        return self._model.get_image_features(tile[None, None]).pooler_output[0].cpu()


def _shared(one: Sequence[object], other: Sequence[object]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def cache_of(prompts: Sequence[torch.Tensor]) -> DynamicCache:
    """Their states as one batch, padded on the left."""
    longest = max(states.shape[-2] for states in prompts)
    padded = [torch.nn.functional.pad(states, (0, 0, longest - states.shape[-2], 0)) for states in prompts]
    return DynamicCache([(keys, values) for keys, values in torch.stack(padded, dim=2)])
