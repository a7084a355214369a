"""SAM2's video model, which carries an object's mask from one picture through the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from strategy_search.executors.calls import Reply, Usage
from strategy_search.kernel.pictures import Picture

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_ON_THE_OBJECT, _BOX_CORNERS = [1], [2, 3]


def track(model: Any, pictures: Sequence[Picture], start: int, points: list[list[float]]) -> Reply:
    """A mask for each picture, white where the object is. `points` are one on it in the picture `start`, or the two
    corners of its box, in fractions.

    The inputs are prepared here because the model's own processor needs torchvision, and with that installed
    transformers would resize pictures in another way for every other model too.
    """
    import torch
    from transformers import Sam2VideoInferenceSession

    from strategy_search.executors.backends.local_engine import best_hardware

    side, size = model.config.image_size, (pictures[0].width, pictures[0].height)
    frames = np.array([picture.open().resize((side, side), Image.Resampling.BILINEAR) for picture in pictures])
    video = torch.from_numpy((frames / 255 - _MEAN) / _DEVIATION).permute(0, 3, 1, 2).contiguous()
    session = Sam2VideoInferenceSession(video, size[1], size[0], inference_device=model.device, dtype=model.dtype)
    prompt = {
        "point_coords": side * torch.tensor([[points]], dtype=model.dtype),
        "point_labels": torch.tensor([[_ON_THE_OBJECT if len(points) == 1 else _BOX_CORNERS]], dtype=torch.int32),
    }
    session.add_point_inputs(session.obj_id_to_idx(1), start, prompt)
    session.obj_with_new_inputs = [1]
    masks = {}
    for number in [*range(start, len(pictures)), *reversed(range(start))]:
        with torch.autocast(model.device.type, torch.bfloat16, enabled=best_hardware()[1] == torch.bfloat16):
            logits = model(session, frame_idx=number, reverse=number < start).pred_masks[0, 0].float().cpu().numpy()
        scaled = Image.fromarray(logits).resize(size, Image.Resampling.BILINEAR)
        masks[number] = Picture.from_image(Image.fromarray(np.asarray(scaled) > 0))
    return Reply(pictures=tuple(masks[number] for number in sorted(masks)), usage=Usage())
