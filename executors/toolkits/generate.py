"""The `generate` toolkit, as sandboxed code sees it."""

from PIL import Image

from strategy_search.executors.sandbox.host import ask_host

__all__ = ["generate_image"]


def generate_image(prompt: str, *images: Image.Image) -> Image.Image:
    """Have the image model draw a new picture from the prompt, editing or combining any pictures given.

    Say what must change and what must stay. It can make mistakes, so compare its picture with the original.
    """
    _, (picture,) = ask_host("generate_image", *images, prompt=prompt)
    return picture
