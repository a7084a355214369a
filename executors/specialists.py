"""The config's [specialists] table: the vision models behind the `specialists` toolkit and `focus`."""

from pydantic import Field

from strategy_search.kernel.frozen import Frozen


class Specialists(Frozen):
    """Each is a name on the Hugging Face hub, or a folder. None is loaded until a tool asks for it."""

    detector: str = Field(default="facebook/detr-resnet-50", min_length=1)
    segmenter: str = "facebook/sam-vit-base"
    """A SAM. When empty, `focus` uses OpenCV and `segment_and_mark` is refused."""
    depth: str = Field(default="depth-anything/Depth-Anything-V2-Small-hf", min_length=1)
