"""A frozen vision transformer in this process, and the ways in which its patches are pooled."""

import inspect
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from strategy_search.executors.backends.cores import on_a_core_each
from strategy_search.executors.backends.eight_bits import narrow

_PAIRED = {"siglip": "Siglip", "clip": "CLIP"}
"""The families that have a text encoder too, by the start of their classes' names."""
_ANY_SIZE = "interpolate_pos_encoding"
_ODD_PATCHES, _LIKE_PATCHES = 3, 8
_PATCH_BYTES, _LEVELS = 256, 24


class Network:
    def __init__(self, folder: str) -> None:
        # Loading half of a paired model would print a table of the other half's weights.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._folder = folder
        self._family = _PAIRED.get(transformers.AutoConfig.from_pretrained(self._folder).model_type)
        vision = {"Siglip": "SiglipVisionModel", "CLIP": "CLIPVisionModelWithProjection", None: "AutoModel"}
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = self._load(vision[self._family]).to(self._device)
        narrow(self._model)
        settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(self._folder)
        self._mean, self._spread = (np.array(settings[name], np.float32) for name in ("image_mean", "image_std"))

    def batch_size(self, edge: int) -> int:
        return max(1, 64 * 224**2 // edge**2) if self._device != "cpu" else 4 * torch.get_num_threads()

    def see(self, images: Sequence[Image.Image]) -> tuple[NDArray[np.float16], NDArray[np.int8]]:
        """For each of these equal squares, the rows that `POOLINGS` names, and a row for each patch."""
        seen = on_a_core_each(self._see, [[one] for one in images] if self._device == "cpu" else [images])
        pooled, patches = map(np.concatenate, zip(*seen, strict=True))
        return pooled, patches

    def _see(self, images: Sequence[Image.Image]) -> tuple[NDArray[np.float16], NDArray[np.int8]]:
        squares, edge = np.stack(list(map(np.asarray, images))), images[0].width
        pixels = torch.from_numpy((squares / np.float32(255) - self._mean) / self._spread).permute(0, 3, 1, 2)
        options = {_ANY_SIZE: True} if _ANY_SIZE in inspect.signature(self._model.forward).parameters else {}
        seen = self._model(pixel_values=pixels.contiguous().to(self._device), output_hidden_states=True, **options)
        layers, patches = seen.hidden_states, (edge // self._model.config.patch_size) ** 2
        rows = [seen.image_embeds if self._family == "CLIP" else seen.pooler_output]
        depths = [layers[third * (len(layers) - 1) // 3][:, -patches:] for third in (1, 2, 3)]
        depths = [torch.nn.functional.layer_norm(tokens, tokens.shape[-1:]) for tokens in depths]
        for tokens in depths:
            rows += [tokens.mean(1), tokens.amax(1), tokens.amin(1), _oddest(tokens)]
        width = max(row.shape[1] for row in rows)
        padded = [torch.nn.functional.pad(row, (0, width - row.shape[1])) for row in rows]
        deep = torch.cat(depths[1:], 2)
        short = (deep @ _projection(deep.shape[2]).to(self._device) * _LEVELS).round().clamp(-127, 127)
        return torch.stack(padded, 1).half().cpu().numpy(), short.to(torch.int8).cpu().numpy()

    def read(self, texts: Sequence[str]) -> NDArray[np.float32] | None:
        """Rows that can be compared with a picture's first. None where the model knows no words."""
        if not self._family:
            return None
        tokenizer = transformers.AutoTokenizer.from_pretrained(self._folder)
        model = self._load("SiglipTextModel" if self._family == "Siglip" else "CLIPTextModelWithProjection")
        length = model.config.max_position_embeddings
        tokens = tokenizer(list(texts), padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        read = model(input_ids=tokens.input_ids)
        return np.asarray((read.text_embeds if self._family == "CLIP" else read.pooler_output).numpy(), np.float32)

    def _load(self, kind: str) -> Any:
        return (
            getattr(transformers, kind).from_pretrained(self._folder, dtype=torch.float32).eval().requires_grad_(False)
        )


@cache
def _projection(width: int) -> Any:
    """Random, which keeps distances. Recipes depend on it, and only numpy's old generator is promised not to change."""
    ways = np.random.RandomState(0).normal(size=(width, min(width, _PATCH_BYTES))) / np.sqrt(width)
    return torch.from_numpy(ways.astype(np.float32))


def _oddest(tokens: Any) -> Any:
    """The mean of the few patches that are least like any others in their picture, as a flaw in a texture is."""
    likeness = (tokens @ tokens.mT).topk(min(_LIKE_PATCHES, tokens.shape[1]), dim=2).values.mean(2)
    odd = likeness.topk(min(_ODD_PATCHES, tokens.shape[1]), dim=1, largest=False).indices
    return tokens.gather(1, odd[..., None].expand(-1, -1, tokens.shape[2])).mean(1)
