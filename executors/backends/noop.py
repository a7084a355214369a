"""The control: a generator that changes nothing."""

from PIL import Image

from strategy_search.executors.calls import Model, Reply, Request, Usage
from strategy_search.kernel.pictures import Picture


class Noop:
    """Returns the first input picture, or a blank page when there is none."""

    def __init__(self, model: Model) -> None:
        self._blank = Picture.from_image(Image.new("RGB", (512, 512), "white"))

    async def send(self, request: Request) -> Reply:
        return Reply(pictures=(next(iter(request.pictures), self._blank),), usage=Usage())

    async def close(self) -> None:
        pass
