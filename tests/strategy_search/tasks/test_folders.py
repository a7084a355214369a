"""A folder of class folders is a task."""

import pytest

from strategy_search.kernel.errors import BadInput
from strategy_search.tasks import TaskSettings, load_task
from tests.support.grading import grade_item
from tests.support.layouts import picture, write


def pictures_at(folder, *names):
    for number, name in enumerate(names):
        write(folder / name, picture(number))
    return folder


def loaded(folder, **settings):
    return load_task(str(folder), settings=TaskSettings(question="What is it?", **settings))


def test_a_folders_name_is_the_answer_and_the_names_are_the_choices(tmp_path):
    pictures_at(tmp_path, "train/1.png", "Car 10/a, b.PNG", "Car 2/night/2.png", "cover.png")
    pictures_at(tmp_path, "train/._1.png", ".git/3.png", "__MACOSX/train/1.png", "train/Thumbs.db", "train/notes.txt")
    (tmp_path / "empty").mkdir()
    (tmp_path / "train" / "again").symlink_to(tmp_path)
    task = loaded(tmp_path)
    assert [(entry.id, entry.answer, entry.split) for entry in task.entries] == [
        ("Car 10/a, b.PNG", "Car 10", None),
        ("Car 2/night/2.png", "Car 2", None),
        ("train/1.png", "train", None),
    ]
    (item,) = task.load(["train/1.png"])
    assert item.prompt == "What is it?\n(A) Car 2\n(B) Car 10\n(C) train" and item.images[0].data == picture(0)
    assert grade_item(task.metric, item, "C").score == 1
    assert [note.partition(": ")[2] for note in task.warnings] == [
        "cover.png.",
        "train/notes.txt.",
        "Car 2/night/2.png.",
    ]


@pytest.mark.parametrize(
    ("pattern", "splits"),
    [
        ("{split}/{name}/1.png", {"Train": "train", "val": "dev", "test": "test"}),
        ("data/{split}/{name}/1.png", {"train": "train", "validation": "test"}),
        ("{name}/{split}/1.png", {"train": "train", "test": "test"}),
        ("{split}/{name}/1.png", {"train": None}),
        ("{split}/{name}/1.png", {"train": "train", "eval": "test"}),
        ("{split}/{name}/1.png", {"Training Set": "train", "val2017": "dev", "test_set": "test"}),
        ("{split}/{split}/{name}/1.png", {"seg_train": "train", "seg_test": "test"}),
    ],
)
def test_a_level_of_splits(pattern, splits, tmp_path):
    expected = {
        pattern.format(split=folder, name=name): (name, split)
        for folder, split in splits.items()
        for name in ("cat", "dog")
    }
    task = loaded(pictures_at(tmp_path, *expected))
    assert {entry.id: (entry.answer, entry.split) for entry in task.entries} == expected


def test_classes_whose_names_end_like_splits(tmp_path):
    task = loaded(pictures_at(tmp_path, "freight_train/1.png", "rapid_test/1.png", "train/1.png"))
    assert [entry.answer for entry in task.entries] == ["freight_train", "rapid_test", "train"]


def test_a_test_folder_without_classes_is_left_out(tmp_path):
    task = loaded(pictures_at(tmp_path, "train/cat/1.png", "train/dog/1.png", "test/1.png"))
    assert [(entry.answer, entry.split) for entry in task.entries] == [("cat", None), ("dog", None)]
    assert "left out: test/1.png" in task.warnings[0]


@pytest.mark.parametrize("names", [[f"breed {number}" for number in range(30)], ["A", "C", "D"], ["b", "c", "m"]])
def test_classes_that_letters_cannot_stand_for_are_listed_by_name(names, tmp_path):
    task = loaded(pictures_at(tmp_path, *(f"{name}/1.png" for name in names)))
    (item,) = task.load([f"{names[1]}/1.png"])
    assert item.prompt == f"What is it?\nThe answer is one of: {', '.join(names)}"
    assert [grade_item(task.metric, item, name).score for name in names] == [name == names[1] for name in names]


def test_what_a_folder_lacks_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"2 pictures, but not in two or more class folders.*a folder for each answer"):
        loaded(pictures_at(tmp_path, "1.png", "2.png"))
    with pytest.raises(BadInput, match="--question"):
        load_task(str(pictures_at(tmp_path, "cat/1.png", "dog/1.png")))


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}/1.png", "{}/1_mask.png"),
        ("{}/Part1.jpg", "{}/Part1_label.bmp"),
        ("{}/Imgs/1.jpg", "{}/Imgs/1.png"),
        ("{}/images/1.png", "{}/masks/1.png"),
        ("train/{}/1.png", "train/{}/Label/1_label.png"),
    ],
)
def test_a_mask_in_a_class_folder_is_no_item(photo, mask, tmp_path):
    photos, masks = ([pattern.format(name) for name in ("crack", "dent")] for pattern in (photo, mask))
    task = loaded(pictures_at(tmp_path, *photos, *masks))
    assert [entry.id for entry in task.entries] == photos
    assert f"Masks are left out: {', '.join(masks)}." in task.warnings


def test_pictures_that_only_sound_like_masks_are_items(tmp_path):
    names = ["mask/1_mask.jpg", "mask/2.jpg", "mask/2.png", "no_mask/1.jpg", "no_mask/label/3.jpg"]
    assert [entry.id for entry in loaded(pictures_at(tmp_path, *names)).entries] == names


def test_a_lone_folder_between_splits_and_classes_is_passed_over(tmp_path):
    expected = [(name, split) for split in ("test", "train") for name in ("crazing", "patches")]
    task = loaded(pictures_at(tmp_path, *(f"{split}/images/{name}/1.png" for name, split in expected)))
    assert [(entry.answer, entry.split) for entry in task.entries] == expected and not task.warnings
