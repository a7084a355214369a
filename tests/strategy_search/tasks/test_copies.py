"""Saves of one photo count as one, and pictures that only look alike do not."""

import io
import os

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture
from strategy_search.running.seen import Seen, marks_in_export
from strategy_search.tasks import TaskSettings, load_task, rows, task_from_items
from strategy_search.tasks.checks import findings_in
from strategy_search.tasks.units import independent_units
from tests.support.layouts import photo, picture, write, write_jsonl

SAVES = {
    "smaller": lambda image: saved(image.resize((160, 120))),
    "coarser": lambda image: saved(image, quality=40),
    "brighter": lambda image: saved(ImageEnhance.Brightness(image).enhance(1.2)),
    "darker": lambda image: saved(ImageEnhance.Brightness(image).enhance(0.7)),
    "lossless": Picture.from_image,
}


def saved(image, quality=85):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Picture.from_bytes(file.getvalue())


def task_of(pictures, question="What?", **fields):
    return task_from_items(
        [{"id": str(n), "question": question, "answer": "a", "image": one, **fields} for n, one in enumerate(pictures)]
    )


def units(task):
    return list(map(independent_units(task.entries).get, (entry.id for entry in task.entries)))


@pytest.mark.parametrize("again", SAVES.values(), ids=SAVES)
def test_another_save_is_a_copy_in_a_task_and_to_an_export(again):
    first, second = ([save(photo(seed)) for seed in range(8)] for save in (saved, again))
    found = units(both := task_of([*first, *second]))
    assert found[:8] == found[8:] and len(set(found)) == 8
    assert [(finding.kind, len(finding.items)) for finding in findings_in(both)] == [("copies", 16)]
    seen = Seen(frozenset(marks_in_export(task_of(first[:3]).entries)))
    assert seen.items_in(task_of(second).entries) == {"0", "1", "2"}


def test_parts_under_one_camera_are_not_copies():
    rng = np.random.default_rng(0)

    def part():
        image, (x, y) = Image.new("RGB", (320, 240), "#282d32"), rng.integers(-2, 3, 2)
        ImageDraw.Draw(image).ellipse([80 + x, 40 + y, 240 + x, 200 + y], "#aaa")
        return saved(
            Image.fromarray((np.asarray(image) + rng.normal(0, 4, (240, 320, 3))).clip(0, 255).astype("uint8"))
        )

    old, new = (task_of([part() for _ in range(30)]) for _ in range(2))
    assert len(set(units(old))) == 30 and not Seen(frozenset(marks_in_export(old.entries))).items_in(new.entries)


@pytest.mark.parametrize("save", [saved, Picture.from_image])
@pytest.mark.parametrize("ground", [photo(0), Image.new("RGB", (320, 240), "white")])
def test_pictures_that_differ_in_one_detail_are_not_copies(ground, save):
    def ringed(place, colour):
        draw = ImageDraw.Draw(image := ground.copy())
        draw.text((40, 100), "Subdermatoglyphic", "black", font_size=28)
        draw.ellipse([40 + 15 * place, 100, 58 + 15 * place, 132], outline=colour, width=2)
        return save(image)

    assert len(set(units(task_of([ringed(3, "red"), ringed(4, "red"), ringed(4, "blue")])))) == 3


def test_names_tell_the_edits_of_one_photo(tmp_path):
    names = [
        *(f"train/cat/7_jpg.rf.{digit * 32}.png" for digit in "12"),
        f"train/dog/7_jpg.rf.{'3' * 32}.png",
        *("train/dog/rex.png", "train/dog/rex_flip.png", "train/dog/rex_rot90_aug2.png"),
        *("train/cat/apple_rot_1.png", "train/cat/apple_rot_2.png", "train/cat/rex.png"),
    ]
    for number, name in enumerate(names):
        write(tmp_path / name, picture(number))
    found = independent_units(load_task(str(tmp_path), settings=TaskSettings(question="?")).entries)
    assert [list(map(found.get, names)).index(found[name]) for name in names] == [0, 0, 2, 3, 3, 3, 6, 7, 8]


@pytest.mark.parametrize("column", ["image", "image_1"])
def test_names_tell_edits_across_the_folders_of_splits(column, tmp_path):
    names = [f"{split}/7_jpg.rf.{str(n) * 32}.png" for n, split in enumerate(("Train", "validation", "other"))]
    for number, name in enumerate(names):
        write(tmp_path / name, picture(number))
    listed = [{"id": name, column: name, "question": "?", "answer": "a"} for name in names]
    found = independent_units(load_task(str(write_jsonl(tmp_path / "items.jsonl", listed))).entries)
    assert found[names[0]] == found[names[1]] != found[names[2]]


def test_a_groups_name_counts_only_in_related_data():
    old = task_of([picture(0), picture(1)], group="7")
    seen = Seen(frozenset(marks_in_export(old.entries)))
    assert seen.items_in(task_of([picture(2)], group="7").entries) == {"0"}
    assert seen.items_in(task_of([picture(2), picture(1)], "Which?", group="7").entries) == {"0", "1"}
    assert not seen.items_in(task_of([picture(2)], "Which?", group="7").entries)


def test_a_second_load_reads_only_the_pictures_that_have_changed(tmp_path, monkeypatch):
    def entries():
        return load_task(str(tmp_path / "parts"), settings=TaskSettings(question="?")).entries

    for name, seed, quality in [("a/1", 1, 85), ("a/2", 1, 40), ("b/3", 2, 85)]:
        write(tmp_path / "parts" / f"{name}.jpg", saved(photo(seed), quality).data)
        os.utime(tmp_path / "parts" / f"{name}.jpg", (0, 0))
    monkeypatch.setattr(rows, "_MANY_PICTURES", 1)
    entries()
    first, opened, open_image = entries(), [], Image.open
    monkeypatch.setattr(Image, "open", lambda *given, **options: opened.append(given) or open_image(*given, **options))
    assert entries() == first and not opened and first[0].original == first[1].original is not None

    write(tmp_path / "parts/a/2.jpg", (other := saved(photo(3))).data)
    assert (entries()[1].images, entries()[1].original) == ((other.digest,), None)
    write(tmp_path / "parts/a/2.jpg", other.data[:-200])
    for _ in range(2):
        with pytest.raises(BadInput, match=r"a/2\.jpg: the picture is damaged"):
            entries()


def test_a_home_that_cannot_be_used_does_not_stop_a_load(tmp_path):
    write(tmp_path / "home" / "kept" / "cache.db", "not a database" * 99)
    assert len(set(units(task_of([saved(photo(1)), saved(photo(1), 40)])))) == 1
