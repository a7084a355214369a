"""Writes four tasks, to check that the keyless search is not made for the sets that it was developed on.

python -m benchmarks.generality FOLDER
strategy-search search --task FOLDER/gauge --config local

The others are `segment-display`, `mirrored-word` and `faint-word`. The first two were written after the proposer.
"""

import json
import math
import random
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

ITEMS = 150
WORDS = """
    anchor basket bridge candle castle dragon engine forest garden guitar hammer island jacket kettle ladder lemon
    market needle orange pencil planet rabbit rocket saddle shadow spider tunnel velvet window winter yellow zebra
"""
WORD_QUESTION = "Which word is written here?"
# Each bar's ends, in units of a digit's width and half its height, and the digits that light it.
SEGMENTS = {
    (0, 0, 1, 0): "02356789",
    (0, 0, 0, 1): "045689",
    (1, 0, 1, 1): "01234789",
    (0, 1, 1, 1): "2345689",
    (0, 1, 0, 2): "0268",
    (1, 1, 1, 2): "013456789",
    (0, 2, 1, 2): "0235689",
}


def written(word, rng, ink, paper):
    image = Image.new("RGB", (512, 512), (paper,) * 3)
    place = (rng.randint(180, 330), rng.randint(100, 410))
    ImageDraw.Draw(image).text(place, word, (ink,) * 3, ImageFont.load_default(rng.randint(40, 70)), anchor="mm")
    return image


def grainy(image, rng, strength):
    grain = np.random.default_rng(rng.randrange(2**32)).normal(0, strength, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image, dtype=float) + grain).round().clip(0, 255).astype(np.uint8))


def mirrored_word(rng):
    word = rng.choice(WORDS.split())
    return ImageOps.mirror(written(word, rng, ink=rng.randint(0, 50), paper=255)), WORD_QUESTION, word


def faint_word(rng):
    """Ink a few levels darker than the paper, under grain that is stronger than that."""
    word, paper = rng.choice(WORDS.split()), rng.randint(150, 220)
    return grainy(written(word, rng, ink=paper - 4, paper=paper), rng, 5), WORD_QUESTION, word


def gauge(rng):
    """A dial from 0 to 10 over three quarters of a turn, of any size and anywhere on a wall."""
    image = Image.new("RGB", (512, 512), (rng.randint(150, 210),) * 3)
    pen, radius, reading = ImageDraw.Draw(image), rng.randint(130, 200), rng.randint(0, 10)
    x, y = (rng.randint(radius + 10, 502 - radius) for _ in "xy")

    def at(value, reach):
        turn = math.radians(27 * value - 135)
        return x + reach * radius * math.sin(turn), y - reach * radius * math.cos(turn)

    pen.circle((x, y), radius, "white", "black", 6)
    for value in range(11):
        pen.line([at(value, 0.86), at(value, 0.97)], "black", 3)
        if value % 2 == 0:
            pen.text(at(value, 0.72), str(value), "black", ImageFont.load_default(radius / 7), "mm")
    pen.line([at(reading, -0.15), at(reading + rng.uniform(-0.2, 0.2), 0.8)], (200, 20, 20), 5)
    pen.circle((x, y), radius / 16, "black")
    return grainy(image, rng, 3), "What does the gauge read, to the nearest whole number?", str(reading)


def segment_display(rng):
    """Four lit digits on a labelled, slightly tilted and blurred panel. The unlit bars show faintly."""
    image = Image.new("RGB", (640, 480), (rng.randint(120, 190),) * 3)
    pen, width, digits = ImageDraw.Draw(image), rng.randint(18, 34), f"{rng.randrange(10_000):04}"
    left, top, lit = rng.randint(90, 300), rng.randint(130, 280), rng.choice([(255, 60, 40), (70, 255, 110)])
    pen.rectangle((left - width, top - width / 2, left + 6.8 * width, top + 2.5 * width), (20, 20, 20))
    pen.text((left - width, top - 50), f"MODEL {rng.randint(100, 999)}  230 V", "black", ImageFont.load_default(20))
    for place, digit in enumerate(digits):
        for ends, lighting in SEGMENTS.items():
            start, end = np.reshape(ends, (2, 2)) * width + (left + 1.6 * width * place, top)
            gap = 0.12 * (end - start)
            pen.line([*(start + gap), *(end - gap)], lit if digit in lighting else (42, 42, 42), width // 5)
    tilted = image.rotate(rng.uniform(-7, 7), Image.Resampling.BICUBIC, fillcolor=image.getpixel((0, 0)))
    return grainy(tilted.filter(ImageFilter.GaussianBlur(0.8)), rng, 4), "Which number does the display show?", digits


def main(root):
    for draw in (gauge, segment_display, mirrored_word, faint_word):
        folder = root / draw.__name__.replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        rng, lines = random.Random(0), []
        for number in range(ITEMS):
            image, question, answer = draw(rng)
            image.save(folder / f"{number}.png")
            lines.append(json.dumps({"question": question, "image": f"{number}.png", "answer": answer}))
        (folder / "items.jsonl").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
