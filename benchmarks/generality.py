"""Writes two tasks that a crop does not solve, to check that the keyless search is not made for one task.

python -m benchmarks.generality FOLDER
strategy-search search --task FOLDER/mirrored-word --config local
strategy-search search --task FOLDER/faint-word --config local
"""

import json
import random
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

ITEMS = 150
WORDS = """
    anchor basket bridge candle castle dragon engine forest garden guitar hammer island jacket kettle ladder lemon
    market needle orange pencil planet rabbit rocket saddle shadow spider tunnel velvet window winter yellow zebra
"""


def written(word, rng, ink, paper):
    image = Image.new("RGB", (512, 512), (paper,) * 3)
    place = (rng.randint(180, 330), rng.randint(100, 410))
    ImageDraw.Draw(image).text(place, word, (ink,) * 3, ImageFont.load_default(rng.randint(40, 70)), anchor="mm")
    return image


def mirrored_word(word, rng):
    return ImageOps.mirror(written(word, rng, ink=rng.randint(0, 50), paper=255))


def faint_word(word, rng):
    """Ink a few levels darker than the paper, under grain that is stronger than that."""
    paper = rng.randint(150, 220)
    pixels = np.asarray(written(word, rng, ink=paper - 4, paper=paper), dtype=float)
    grain = np.random.default_rng(rng.randrange(2**32)).normal(0, 5, (512, 512, 1))
    return Image.fromarray((pixels + grain).round().astype(np.uint8))


def main(root):
    for draw in (mirrored_word, faint_word):
        folder = root / draw.__name__.replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        rng, lines = random.Random(0), []
        for number in range(ITEMS):
            word = rng.choice(WORDS.split())
            draw(word, rng).save(folder / f"{number}.png")
            lines.append(
                json.dumps({"question": "Which word is written here?", "image": f"{number}.png", "answer": word})
            )
        (folder / "items.jsonl").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
