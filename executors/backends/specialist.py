"""A vision model in this process, through transformers: a detector, a SAM or a depth estimator.

A request's one message holds a JSON object, whose `task` names a row of `_TASKS`, and a picture. Positions are
fractions of that picture.
"""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from strategy_search.executors.backends.content import text_of
from strategy_search.executors.backends.tracker import track
from strategy_search.executors.calls import Fault, Model, Reply, Request, Usage
from strategy_search.kernel.pictures import Picture

MAX_SEGMENTS = 30
_LEAST_CONFIDENCE = 0.3
_LEAST_PHRASE_CONFIDENCE = 0.02
_MOST_OVERLAP = 0.3
_PROBES_A_SIDE = 10
_LEAST_QUALITY = 0.85
_LARGEST_OBJECT = 0.6
_TRACKER = "Sam2VideoModel"

# DETR's checkpoints name their ResNet-50 as timm does, and timm needs torchvision. transformers has the same network.
_TIMM_RESNET = {
    r"model\.conv1\.": "model.embedder.embedder.convolution.",
    r"model\.bn1\.": "model.embedder.embedder.normalization.",
    **{
        rf"model\.layer{stage + 1}\.{block}\.{theirs}\.": f"model.encoder.stages.{stage}.layers.{block}.{ours}."
        for stage, blocks in enumerate((3, 4, 6, 3))
        for block in range(blocks)
        for theirs, ours in {
            **{f"conv{n + 1}": f"layer.{n}.convolution" for n in range(3)},
            **{f"bn{n + 1}": f"layer.{n}.normalization" for n in range(3)},
            r"downsample\.0": "shortcut.convolution",
            r"downsample\.1": "shortcut.normalization",
        }.items()
    },
}


class Specialist:
    def __init__(self, model: Model) -> None:
        self._name = model.model
        self._network = lru_cache(maxsize=None)(lambda kind: _Network(self._name, kind))
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="specialist")

    async def send(self, request: Request) -> Reply:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._look, request)

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)
        self._network.cache_clear()

    def _look(self, request: Request) -> Reply:
        try:
            import torch
        except ImportError as error:
            cure = 'Install the `local` extra on every node, or set [specialists] segmenter = "" to do without'
            raise Fault("fatal", f"cannot load {self._name}: {error}. {cure}", False) from error

        arguments = json.loads(text_of(request.messages[-1]))
        kind, task = _TASKS[arguments.pop("task")]
        try:
            network = self._network(kind)
        except (OSError, ValueError, ImportError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            cure = "Check its name under [specialists], and that the hub can be reached"
            raise Fault("fatal", f"cannot load {self._name}: {cause}. {cure}", False) from error
        try:
            with torch.inference_mode():
                return task(network, *request.pictures, **arguments)
        except torch.OutOfMemoryError as error:
            raise Fault("transient", f"{self._name} ran out of memory", False) from error
        except (ValueError, RuntimeError) as error:
            # How a network turns down a picture that is too thin.
            return Reply(text=str(error).partition("\n")[0], finish="refused", usage=Usage())


class _Network:
    def __init__(self, name: str, kind: str) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        config, renamed = transformers.AutoConfig.from_pretrained(name), None
        backbone = getattr(config, "backbone_config", None)
        if getattr(backbone, "backbone", None) == "resnet50" and not config.dilation:
            config.backbone_config = transformers.ResNetConfig(out_indices=[1, 2, 3, 4])
            renamed = _TIMM_RESNET
        model, loading = getattr(transformers, kind).from_pretrained(
            name, config=config, key_mapping=renamed, output_loading_info=True
        )
        if missing := loading["missing_keys"]:
            raise ValueError(f"its weights lack {min(missing)}")
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = model.to(self.device).eval()
        self.processor: Any = None if kind == _TRACKER else transformers.AutoProcessor.from_pretrained(name)
        # Nearly all of SAM's time goes on reading the picture, which is the same for every point.
        self.embedding = lru_cache(maxsize=32)(
            lambda picture: self.model.get_image_embeddings(self.read(picture)["pixel_values"])
        )

    def read(self, picture: Picture, **prompts: object) -> Any:
        return self.processor(images=picture.open(), return_tensors="pt", **prompts).to(self.device)


def _detect(network: _Network, picture: Picture) -> Reply:
    outputs = network.model(**network.read(picture))
    (found,) = network.processor.post_process_object_detection(outputs, threshold=_LEAST_CONFIDENCE)
    names = network.model.config.id2label
    objects = [
        {"label": names[label], "score": round(score, 2), "box": [round(edge, 3) for edge in box]}
        for score, label, box in sorted(
            zip(found["scores"].tolist(), found["labels"].tolist(), found["boxes"].clamp(0, 1).tolist(), strict=True),
            reverse=True,
        )
    ]
    return Reply(text=json.dumps({"objects": objects, "known": sorted(set(names.values()) - {"N/A"})}), usage=Usage())


def _detect_phrase(network: _Network, picture: Picture, phrase: str) -> Reply:
    import cv2

    # OWL-ViT would stretch the picture into a square and OWLv2 would pad it, so a square means the same to both.
    side = max(picture.width, picture.height)
    square = Image.new("RGB", (side, side), "grey")
    square.paste(picture.open())
    # Worded as its training prompts were: a bare noun scores several times lower.
    inputs = network.processor(images=square, text=[[f"a photo of {phrase}"]], truncation=True, return_tensors="pt")
    outputs = network.model(**inputs.to(network.device))
    scores = outputs.logits[0, :, 0].sigmoid().tolist()
    centres, sizes = np.hsplit(outputs.pred_boxes[0].float().cpu().numpy().astype(float), 2)
    corners = centres - sizes / 2
    # The network proposes a box for every patch, and so several for one object.
    kept = cv2.dnn.NMSBoxes(np.hstack([corners, sizes]).tolist(), scores, _LEAST_PHRASE_CONFIDENCE, _MOST_OVERLAP)
    boxes = (np.hstack([corners, corners + sizes]) * side / np.tile([picture.width, picture.height], 2)).clip(0, 1)
    objects = [{"label": phrase, "score": round(scores[at], 2), "box": boxes[at].round(3).tolist()} for at in kept]
    return Reply(text=json.dumps(objects), usage=Usage())


def _depth(network: _Network, picture: Picture) -> Reply:
    """Near is bright."""
    depth = network.model(**network.read(picture)).predicted_depth[0].float().cpu().numpy()
    # Relative models give inverse depth, and metric ones distance.
    if getattr(network.model.config, "depth_estimation_type", "relative") == "metric":
        depth = -depth
    grey = Image.fromarray((255 * (depth - depth.min()) / (np.ptp(depth) or 1)).round().astype(np.uint8))
    return _drawn(grey.resize((picture.width, picture.height), Image.Resampling.BICUBIC))


def _segment_at(network: _Network, picture: Picture, x: float, y: float) -> Reply:
    """White where the object is."""
    masks = [mask for _, mask in _masks(network, picture, [(x, y)], least_quality=-np.inf)]
    objects = (mask for mask in masks if 0 < mask.mean() < _LARGEST_OBJECT)
    return _drawn(Image.fromarray(next(objects, masks[0])))


def _segment_all(network: _Network, picture: Picture) -> Reply:
    """A pixel's value is the number of its segment, or 0."""
    places = (np.arange(_PROBES_A_SIDE) + 0.5) / _PROBES_A_SIDE
    found = _masks(network, picture, [(x, y) for y in places for x in places], _LEAST_QUALITY)
    labels = np.zeros((picture.height, picture.width), np.uint8)
    # Large first, so that an object wins over its parts.
    for _, mask in sorted(found, key=lambda scored: -int(scored[1].sum())):
        free = mask & (labels == 0)
        is_new = free.sum() > 0.5 * mask.sum() and 0.0005 < mask.mean() < _LARGEST_OBJECT
        if is_new and (number := labels.max() + 1) <= MAX_SEGMENTS:
            labels[free] = number
    return _drawn(Image.fromarray(labels))


def _masks(
    network: _Network, picture: Picture, points: list[tuple[float, float]], least_quality: float
) -> list[tuple[float, NDArray[np.bool_]]]:
    """SAM's readings of each point with their quality, best first."""
    inputs = network.read(picture, input_points=[[[[x * picture.width, y * picture.height]] for x, y in points]])
    found = []
    for batch in inputs["input_points"].float().split(_PROBES_A_SIDE, dim=1):
        outputs = network.model(image_embeddings=network.embedding(picture), input_points=batch)
        (masks,) = network.processor.post_process_masks(
            outputs.pred_masks.cpu(), inputs["original_sizes"].cpu(), inputs["reshaped_input_sizes"].cpu()
        )
        scored = zip(outputs.iou_scores.flatten().tolist(), masks.flatten(0, 1).numpy(), strict=True)
        found += [(quality, mask.copy()) for quality, mask in scored if quality >= least_quality]
    return sorted(found, key=lambda scored: -scored[0])


def _drawn(image: Image.Image) -> Reply:
    return Reply(pictures=(Picture.from_image(image),), usage=Usage())


_TASKS: dict[str, tuple[str, Callable[..., Reply]]] = {
    "detect": ("AutoModelForObjectDetection", _detect),
    "detect_phrase": ("AutoModelForZeroShotObjectDetection", _detect_phrase),
    "depth": ("AutoModelForDepthEstimation", _depth),
    "segment_at": ("AutoModelForMaskGeneration", _segment_at),
    "segment_all": ("AutoModelForMaskGeneration", _segment_all),
    "track": (_TRACKER, lambda network, *pictures, **prompt: track(network.model, pictures, **prompt)),
}
