"""A long word with one letter ringed, after BlindTest's task of that name."""

import random
from string import ascii_lowercase

from PIL import Image, ImageDraw

from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.tasks.generated import font

_WORDS = """
    background blacksmith breakthrough championship checkpoint complexity daydreaming earthquake equivalent
    exhaustively fingerprint flowcharts formalized greenhouse handkerchief hypothesis journalism juxtaposed
    keyboards lumberjack magnifying microwaves neighbourhood objectively overwhelming photography playground
    quizmaster refrigerator shipwrecked skyscraper subjective sympathize thunderstorm trampoline upholstery
    vocabulary watchmaker wavelength xylophones zookeeper
"""
_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSansMono", "STIXGeneral", "STIXGeneralBol")
_INKS = ("#000000", "#202020", "#3a3a3a", "#1c2430")
_RINGS = ("#e01010", "#e01010", "#1050e8", "#089a28", "#f07000", "#c818c0")
_PAPERS = ("#ffffff", "#ffffff", "#faf7ee", "#f1f4f7")
_SIDE = 512
_MARGIN = 24


def make(rng: random.Random) -> Item:
    word = rng.choice(_WORDS.split()) if rng.random() < 0.75 else "".join(rng.sample(ascii_lowercase, 11))
    word = rng.choice((word, word.capitalize(), word.upper()))
    place = rng.randrange(len(word))
    family, size = rng.choice(_FONTS), rng.randrange(36, 56, 2)
    # Letters stand apart, so that the ring holds only one.
    while font(family, size).getlength(word) + len(word) * size / 6 > _SIDE - 2 * _MARGIN:
        size -= 2
    face, gap = font(family, size), size / 6

    image = Image.new("RGB", (_SIDE, _SIDE), rng.choice(_PAPERS))
    draw = ImageDraw.Draw(image)
    x = rng.uniform(_MARGIN, _SIDE - _MARGIN - face.getlength(word) - len(word) * gap)
    y = rng.randrange(_MARGIN + size, _SIDE - _MARGIN - size)
    ink, boxes = rng.choice(_INKS), []
    for letter in word:
        draw.text((round(x), y), letter, fill=ink, font=face, anchor="ls")
        boxes.append(draw.textbbox((round(x), y), letter, font=face, anchor="ls"))
        x += face.getlength(letter) + gap
    left, top, right, bottom = boxes[place]
    wide, tall = size * 0.22, size * 0.3
    ring = (left - wide, top - tall, right + wide, bottom + tall)
    draw.ellipse(ring, outline=rng.choice(_RINGS), width=rng.randint(2, 4))
    return Item(
        id="",
        question="Which letter is being circled?",
        answer=word[place].lower(),
        images=(Picture.from_image(image),),
    )
