"""An open image model in this process, through diffusers: FLUX.2, Qwen-Image-Edit and their like."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from PIL import Image

from strategy_search.executors.backends.content import text_of
from strategy_search.executors.backends.options import canvas, seed
from strategy_search.executors.calls import Fault, Model, Reply, Request, Usage
from strategy_search.kernel.pictures import Picture

# These take one picture, and would read a list as a batch of separate edits.
_ONE_PICTURE = ("QwenImageEditPipeline", "FluxKontextPipeline")
# FLUX.2 klein is distilled for this many; its pipeline would still take 50.
_DISTILLED_STEPS = 4


class Diffusion:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._pipeline: Any = None
        # A pipeline keeps its scheduler's state, so it draws one picture at a time.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="diffusion")

    async def send(self, request: Request) -> Reply:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._draw, request)

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)
        self._pipeline = None

    def _draw(self, request: Request) -> Reply:
        import torch

        if self._pipeline is None:
            self._pipeline = _load(self._model.model)
        kind = type(self._pipeline).__name__
        accepted = inspect.signature(self._pipeline.__call__).parameters
        width, height = canvas(request)
        images = [picture.open() for picture in request.pictures]
        most = 0 if "image" not in accepted else 1 if kind in _ONE_PICTURE else len(images)
        if len(images) > most:
            why = f"{self._model.model} takes at most {most} input pictures, not {len(images)}"
            return Reply(text=why, finish="refused", usage=Usage())

        options: dict[str, Any] = {}
        if kind.startswith("QwenImageEdit"):
            # It can only edit, and applies its guidance only when it has a negative prompt.
            images = images or [Image.new("RGB", (width, height), "white")]
            options["negative_prompt"] = " "
        if images:
            options["image"] = images if len(images) > 1 else images[0]
        if request.model.quality:
            options["num_inference_steps"] = int(request.model.quality)
        elif self._pipeline.config.get("is_distilled"):
            options["num_inference_steps"] = _DISTILLED_STEPS
        try:
            drawn = self._pipeline(
                prompt=text_of(request.messages[-1]),
                width=width,
                height=height,
                # On the CPU, so that a seed means the same noise on any device.
                generator=torch.Generator("cpu").manual_seed(seed(request)),
                **options,
            )
        except torch.OutOfMemoryError as error:
            cure = "Set a smaller image_size, or choose a smaller model"
            raise Fault("fatal", f"{self._model.model} ran out of memory. {cure}", False) from error
        except ValueError as error:
            # How a pipeline turns down a picture that is too small or too thin.
            return Reply(text=str(error), finish="refused", usage=Usage())
        return Reply(pictures=(Picture.from_image(drawn.images[0]),), usage=Usage())


def _load(name: str) -> Any:
    import torch
    from diffusers import DiffusionPipeline

    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        pipeline = DiffusionPipeline.from_pretrained(name, dtype=torch.float32 if device == "cpu" else torch.bfloat16)
        pipeline.to(device)
    except (OSError, ValueError, ImportError, torch.OutOfMemoryError) as error:
        cure = "Check the model's name and the free memory; a gated model also needs `hf auth login`"
        raise Fault("fatal", f"cannot load {name}: {str(error).strip().rstrip('.')}. {cure}", False) from error
    pipeline.set_progress_bar_config(disable=True)
    return pipeline
