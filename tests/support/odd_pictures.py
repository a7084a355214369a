"""Pictures that are valid, and unlike the clean drawings that tools are written for."""

from functools import cache

import numpy as np
from PIL import Image


@cache
def odd_pictures():
    chance = np.random.default_rng(0)

    def noise(width, height):
        return Image.fromarray(chance.integers(0, 256, (height, width, 3), np.uint8))

    beige = chance.normal((200, 190, 170), 22, (240, 320, 3)).clip(0, 255).astype(np.uint8)
    see_through = noise(40, 30)
    see_through.putalpha(noise(40, 30).convert("L"))
    return {
        "specks of colour": Image.fromarray(beige),
        "noise": noise(64, 48),
        **{colour: Image.new("RGB", (40, 30), colour) for colour in ("white", "black", "green")},
        "1x1": noise(1, 1),
        "2x2": noise(2, 2),
        "wide strip": noise(700, 1),
        "tall strip": noise(2, 700),
        "palette": noise(40, 30).quantize(5),
        "transparency": see_through,
        "nothing but transparency": Image.new("LA", (40, 30)),
        "greyscale": noise(40, 30).convert("L"),
        "one bit": noise(40, 30).convert("1"),
        "16 bits": Image.fromarray(chance.integers(0, 2**16, (30, 40), np.uint16)),
        "CMYK": noise(40, 30).convert("CMYK"),
    }
