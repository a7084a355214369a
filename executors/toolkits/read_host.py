"""OCR by RapidOCR. It runs on the host, so that what is kept of a picture was never in the hands of sandboxed code."""

import asyncio
import json
import os
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from PIL import Image

from strategy_search.executors import kept
from strategy_search.executors.toolkits.phrases import box_round, digest_of
from strategy_search.executors.toolkits.toolkit import Answer, Scope, Service, only_picture
from strategy_search.kernel.pictures import Picture

# Text is looked for at the first size, and then read at up to the second.
_FINDING_EDGE, _READING_EDGE = 960, 2000
_LEAST_EDGE, _LEAST_WIDTH = 320, 128
_MOST_RATIO = 8
_UNITS = ("word", "letter")
_NETWORKS = {"Det": "*_det_*.onnx", "Cls": "*_cls_*.onnx", "Rec": "*_rec_*.onnx"}

_MOST_CORES = 8

# Each thread has networks of its own, since the library keeps a picture's state in them.
# In a `threading.local`, a fork would free them, and wait for ever for their threads.
_engines: dict[int, Any] = {}
_starting = threading.Lock()
_under_way: WeakValueDictionary[str, Future[kept.Kept]] = WeakValueDictionary()


def services(scope: Scope) -> Mapping[str, Service]:
    def answer(result: kept.Kept | None) -> Answer:
        scope.seconds += result.seconds if result else 0
        return result and json.loads(result.data), ()

    async def kept_text(arguments: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        return answer(kept.find(f"{_reader()} {arguments.get('digest')!s:.64}"))

    async def find_text(arguments: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        image = await asyncio.to_thread(only_picture(pictures).open)
        unit = next((name for name in _UNITS if name == arguments.get("by")), "")
        if result := kept.find(key := f"{_reader()} {digest_of(image)}{unit}"):
            return answer(result)
        return answer(await asyncio.shield(asyncio.wrap_future(_reading(key, image, unit))))

    return {"kept_text": kept_text, "find_text": find_text}


@cache
def _reader() -> str:
    return f"rapidocr {version('rapidocr')} at {_FINDING_EDGE}, {_READING_EDGE} and {_LEAST_WIDTH}"


def _reading(key: str, image: Image.Image, unit: str) -> Future[kept.Kept]:
    """Many pictures go fastest on a core each, and one that comes alone gets them all."""
    import cv2  # Unlike `os`, it heeds a container's limit.

    most = min(cv2.getNumberOfCPUs(), _MOST_CORES)
    with _starting:
        # A wave asks for the same picture for all its candidates at once.
        if not (reading := _under_way.get(key)):
            cores = most if all(other.done() for other in _under_way.values()) else 1
            reading = _under_way[key] = _threads(most // cores).submit(_read_and_keep, key, image, unit, cores)
    return reading


@cache
def _threads(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "ocr")


def _read_and_keep(key: str, image: Image.Image, unit: str, cores: int) -> kept.Kept:
    thread = threading.get_ident()
    engine = _engines[thread] = _engines.get(thread) or _engine(cores)
    started = time.thread_time()
    pieces = _pieces(engine, image, unit)
    kept.keep(key, result := kept.Kept(json.dumps(pieces).encode(), cores * (time.thread_time() - started)))
    return result


def _pieces(engine: Any, image: Image.Image, unit: str) -> list[dict[str, Any]]:
    edge = min(max(*image.size, _LEAST_EDGE), _READING_EDGE)
    width, height = size = tuple(max(1, round(side * edge / max(image.size))) for side in image.size)
    # The library enlarges a picture until its shorter side is long enough, which would make a strip enormous.
    page = Image.new("RGB", (max(width, edge // _MOST_RATIO), max(height, edge // _MOST_RATIO)), "white")
    page.paste(image.resize((width, height), Image.Resampling.LANCZOS))
    result = engine(page, return_word_box=bool(unit), return_single_char_box=unit == "letter")
    if not getattr(result, "txts", None):
        return []
    found = chain(*result.word_results) if unit else zip(result.txts, result.scores, result.boxes, strict=True)
    return [
        {
            "text": text.strip(),
            "score": round(float(score), 2),
            "box": box_round(corners, size),
            "slope": _slope(corners),
        }
        for text, score, corners in found
    ]


def _slope(corners: Any) -> float:
    across, down = np.subtract(corners[1], corners[0])
    return round(float(down / max(across, 1)), 3)


def _engine(cores: int) -> Any:
    # Or ONNX Runtime would report to its maker as soon as it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import rapidocr

    # Given the files in its wheel by name, the library never tries to download any.
    folder = Path(rapidocr.__file__).with_name("models")
    return rapidocr.RapidOCR(
        params={
            **{f"{network}.model_path": str(max(folder.glob(pattern))) for network, pattern in _NETWORKS.items()},
            "Global.log_level": "critical",
            "EngineConfig.onnxruntime.intra_op_num_threads": cores,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
            "Det.limit_type": "max",
            "Det.limit_side_len": _FINDING_EDGE,
            # The library would pad every word to the width of a line, which is half of a receipt's time.
            "Rec.rec_batch_num": 1,
            "Rec.rec_img_shape": [3, 48, _LEAST_WIDTH],
        }
    )
