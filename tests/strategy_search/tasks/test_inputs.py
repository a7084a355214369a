"""What a recipe is asked about comes one input at a time, and a bad one does not end the rest."""

from pathlib import Path

import pytest

from strategy_search.kernel.errors import BadInput
from strategy_search.tasks import TaskSettings
from strategy_search.tasks.inputs import Inputs
from tests.support.layouts import encoded, picture, write, write_jsonl

ASKED = TaskSettings(question="What?")


def read_inputs(paths, **fields):
    return Inputs(paths=list(map(str, paths)), **fields).read()


def count_inputs(paths, **fields):
    return Inputs(paths=paths, **fields).count()


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["b.png", "a/2.png", "a/10.png", ".hidden.png", "notes.txt"]):
        write(tmp_path / "photos" / name, picture(number))


def test_pictures_and_folders_come_in_order():
    write(Path("photos/a/3.png"), picture(0)[:-40])
    paths = ["photos/b.png", "absent.png", "photos"]
    inputs = list(read_inputs(paths, settings=ASKED, choices=["x", "y"]))
    names = [*paths[:2], "photos/a/10.png", "photos/a/2.png", "photos/a/3.png", "photos/b.png"]
    assert [(one.id, one.images) for one in inputs] == [(name, (name,)) for name in names]
    assert [one.item.prompt for one in inputs if not one.problem] == ["What?\n(A) x\n(B) y"] * 4
    assert "No such file" in inputs[1].problem and "damaged" in inputs[4].problem and inputs[4].item is None
    assert count_inputs(paths, settings=ASKED) == 6


def test_more_choices_than_letters_are_listed_by_name():
    names = [f"breed {number}" for number in range(30)]
    (one,) = read_inputs(["photos/b.png"], settings=ASKED, choices=names)
    assert one.item.prompt == f"What?\nThe answer is one of: {', '.join(names)}"


def test_a_picture_is_read_only_when_its_turn_comes():
    inputs = read_inputs(["photos"], settings=ASKED)
    next(inputs)
    write(Path("photos/a/2.png"), picture(9))
    assert next(inputs).item.images[0].data == picture(9)


def test_a_table_needs_no_answers():
    text = f"id;Bild;question;A;B\n7;b.png;Which?;p;q\n8;gone.png;;;\n;{encoded(1)};;;\n"
    settings = TaskSettings(question="What?", columns={"images": "Bild", "answer": "Antwort"})
    first, gone, last = read_inputs([write(Path("photos/new.csv"), text)], settings=settings)
    assert (first.id, first.images, first.item.prompt) == ("7", ("b.png",), "Which?\n(A) p\n(B) q")
    assert (gone.id, gone.images, gone.question) == ("8", ("gone.png",), "What?") and "No such file" in gone.problem
    assert (last.id, last.images, last.item.images[0].data) == ("new.csv line 4", ("(embedded)",), picture(1))
    plain, blank = read_inputs([write(Path("photos/plain.csv"), "id,image\n1,b.png\n2,\n")], settings=settings)
    assert plain.item.images == first.item.images and "neither a picture nor a question" in blank.problem


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("chat.jsonl", {"messages": [{"role": "user", "content": "<image>"}], "images": ["b.png"]}),
        ("export.jsonl", {"id": 1, "data": {"image": "/data/upload/1/0a1b2c3d-b.png"}, "annotations": []}),
        ("metadata.jsonl", {"file_name": "b.png"}),
    ],
)
def test_other_tools_tables_need_none_either(name, row):
    (one,) = read_inputs([write_jsonl(Path("photos", name), [row])], settings=ASKED)
    assert (one.item.prompt, one.item.images[0].data) == ("What?", picture(0))


@pytest.mark.parametrize(
    ("path", "settings", "cause"),
    [
        ("photos", TaskSettings(), "--question"),
        ("absent", ASKED, "No such file"),
        ("empty", ASKED, "holds no pictures"),
        ("a.csv", ASKED, "no column named 'images'"),
    ],
)
def test_what_cannot_be_read_at_all_is_found_by_counting(path, settings, cause):
    Path("empty").mkdir()
    write(Path("a.csv"), "photo\nb.png\n")
    with pytest.raises(BadInput, match=cause):
        count_inputs([path], settings=settings)
