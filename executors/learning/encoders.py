"""The door to the frozen encoders. Each picture is encoded once, and kept by its content."""

import asyncio
import hashlib
import io
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from strategy_search.executors import kept
from strategy_search.executors.backends.downloads import weights_folder
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.learnt import Encoder
from strategy_search.kernel.pictures import Picture

POOLINGS = {"whole": [0], "means": [1, 5, 9], "extremes": [2, 3, 6, 7, 10, 11], "oddest": [4, 8, 12]}
"""The rows of a picture's features: the model's own summary, then four poolings of the patches at three depths."""


class Features(NamedTuple):
    pooled: NDArray[np.float16]
    patches: NDArray[np.int8]


class Encoders(Protocol):
    async def see(self, encoder: Encoder, pictures: Sequence[Picture]) -> tuple[list[Features], float]:
        """Of square pictures, each at its own size. Also gives the seconds that they took when first encoded."""

    async def read(self, encoder: Encoder, texts: Sequence[str]) -> NDArray[np.float32] | None: ...


class LocalEncoders:
    """In this process, which in a search is one Ray actor. Pictures that wait while it is busy form its next batch."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="encoder")
        self._waiting: dict[str, tuple[Encoder, Picture]] = {}

    async def see(self, encoder: Encoder, pictures: Sequence[Picture]) -> tuple[list[Features], float]:
        keys = [fingerprint(["features", encoder.revision, picture.digest]) for picture in pictures]
        found = {key: result for key in keys if (result := kept.find(key))}
        if missing := {key: (encoder, one) for key, one in zip(keys, pictures, strict=True) if key not in found}:
            self._waiting.update(missing)
            found |= await asyncio.get_running_loop().run_in_executor(self._thread, self._encode, missing)
        files = (io.BytesIO(found[key].data) for key in keys)
        return [Features(np.load(file), np.load(file)) for file in files], sum(one.seconds for one in found.values())

    async def read(self, encoder: Encoder, texts: Sequence[str]) -> NDArray[np.float32] | None:
        key = fingerprint(["words", encoder.revision, list(texts)])
        if not (found := kept.find(key)):
            read = await asyncio.get_running_loop().run_in_executor(self._thread, lambda: _network(encoder).read(texts))
            if read is None:
                return None
            kept.keep(key, found := kept.Kept(_as_bytes(read), 0))
        return np.asarray(np.load(io.BytesIO(found.data)))

    def _encode(self, wanted: dict[str, tuple[Encoder, Picture]]) -> dict[str, kept.Kept]:
        done: dict[str, kept.Kept] = {}
        for key, (encoder, picture) in wanted.items():
            # An earlier batch may have taken it along.
            if key in done or (earlier := kept.find(key)):
                done[key] = done.get(key) or earlier  # type: ignore[assignment]
                continue
            network, others = _network(encoder), self._waiting.copy()
            alike = {k: p for k, (e, p) in others.items() if (e, p.width) == (encoder, picture.width) and k not in done}
            batch = dict(list(({key: picture} | alike).items())[: network.batch_size(picture.width)])
            started = time.monotonic()
            features = network.see([one.open() for one in batch.values()])
            share = (time.monotonic() - started) / len(batch)
            for name, pooled, patches in zip(batch, *features, strict=True):
                kept.keep(name, done.setdefault(name, kept.Kept(_as_bytes(pooled) + _as_bytes(patches), share)))
                self._waiting.pop(name, None)
        for key in wanted:
            self._waiting.pop(key, None)
        return {key: done[key] for key in wanted}


@cache
def pinned(model: str) -> Encoder:
    """With the revision of the weights that this machine has, which are fetched if need be."""
    if (folder := Path(model).expanduser()).is_dir():
        return Encoder(model=str(folder.absolute()), revision=_weights_hash(folder))
    return Encoder(model=model, revision=weights_folder(model).name)


def _folder(encoder: Encoder) -> Path:
    if not Path(encoder.model).is_absolute():
        return weights_folder(encoder.model, encoder.revision)
    if _weights_hash(Path(encoder.model)) != encoder.revision:
        raise BadInput(f"{encoder.model} does not hold the weights that this recipe learnt with")
    return Path(encoder.model)


def _weights_hash(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()[:40]


@cache
def _network(encoder: Encoder) -> Any:
    try:
        from strategy_search.executors.learning.network import Network

        return Network(str(_folder(encoder)))
    except (ImportError, OSError, ValueError, KeyError) as error:
        raise BadInput(f"the encoder {encoder.model} cannot be loaded (it needs the `local` extra): {error}") from error


def _as_bytes(array: NDArray[Any]) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()
