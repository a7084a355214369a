"""Tasks in shapes that people bring: each is mended, noted or refused with its cure."""

import json

import pytest
from PIL import Image

from strategy_search.kernel.errors import BadInput
from strategy_search.metrics.boxes import SENT_EDGE
from strategy_search.tasks import TaskProblem, TaskSettings, load_task, tables_in, task_from_items
from strategy_search.tasks.checks import check_searchable, findings_in
from strategy_search.tasks.splits import learning_items, split
from tests.support.layouts import picture, write, write_jsonl


def pictures_at(folder, names):
    for number, name in enumerate(names):
        write(folder / name, picture(number))
    return folder


def loaded(*paths, confine_to=None, **settings):
    settings = TaskSettings(**{"question": "What?"} | settings)
    return load_task(*map(str, paths), settings=settings, confine_to=confine_to)


def answers(task):
    return [entry.answer for entry in task.entries]


def kinds(task):
    return {finding.kind: finding.items for finding in findings_in(task)}


def score(task, number, reply, **details):
    (item,) = task.load([task.entries[number].id])
    return task.metric.grade_now(item.model_copy(update={"details": details}), reply, False).score


@pytest.mark.parametrize(
    ("train", "test", "cause"),
    [("a", "abc", "every item that a search may see"), ("ab", "a", "every test item"), ("ab", "cd", "none of the")],
)
def test_splits_that_can_show_nothing_are_refused_until_they_are_drawn_afresh(train, test, cause, tmp_path):
    parts = {"train": train, "test": test}
    pictures_at(tmp_path, [f"{name}/x{some[n % len(some)]}/{n}.png" for name, some in parts.items() for n in range(15)])
    with pytest.raises(TaskProblem, match=f"{cause}.*--resplit") as caught:
        check_searchable(loaded(tmp_path))
    assert (caught.value.needs, caught.value.findings[0].kind) == ("resplit", "unfit_splits")
    check_searchable(task := loaded(tmp_path, resplit=True))
    assert {entry.split for entry in task.entries} == {None}


def test_one_answer_for_all_is_refused_unless_the_metric_is_the_users():
    items = [{"question": f"{n}?", "answer": "ok"} for n in range(20)]
    with pytest.raises(TaskProblem, match="all 20 items have the answer 'ok'"):
        check_searchable(task_from_items(items))
    check_searchable(task_from_items(items, metric=lambda answer, gold: 1))


@pytest.mark.parametrize("name", ["test/unknown", "test/images", "val/todo", "train/unlabeled"])
def test_a_folder_of_unlabelled_pictures_is_no_class(name, tmp_path):
    task = loaded(pictures_at(tmp_path, ["train/cat/1.png", "train/dog/1.png", f"{name}/1.png", f"{name}/2.png"]))
    assert [(entry.choices, entry.split) for entry in task.entries] == [(("cat", "dog"), None)] * 2
    assert "is no class, so its 2 pictures are left out" in task.warnings[0]


@pytest.mark.parametrize("withheld", ["unknown", "?", "-1"])
def test_test_rows_whose_answers_are_withheld_are_left_out(withheld):
    marks = [("1", "train"), ("2", "train"), (withheld, "test")]
    task = task_from_items([{"question": answer, "answer": answer, "split": name} for answer, name in marks])
    assert [(entry.answer, entry.split) for entry in task.entries] == [("1", None), ("2", None)]


@pytest.mark.parametrize("masks", ["SegmentationClass", "masks", "ground_truth"])
def test_pictures_beside_their_masks_are_not_two_classes(masks, tmp_path):
    with pytest.raises(BadInput, match="pictures and their masks"):
        loaded(pictures_at(tmp_path, ["JPEGImages/1.png", f"{masks}/1.png"]))


@pytest.mark.parametrize(
    ("column", "cell", "file"),
    [
        ("image_id", "img{}", "images/img{}.png"),
        ("id", "{}", "train/000{}.png"),
        ("image", "{}", "photos/a/{}.png"),
        ("photo", "{}.png", "{}.png"),
        ("filename", "{}.png", "images/{}.png"),
        ("image", "C:\\Users\\me\\shots\\{}.png", "shots/{}.png"),
    ],
)
def test_pictures_are_found_from_their_names(column, cell, file, tmp_path):
    pictures_at(tmp_path, [file.format(n) for n in (1, 2)])
    write(tmp_path / "notes" / "labels.csv", f"{column},answer\n{cell.format(1)},a\n{cell.format(2)},b\n")
    write(tmp_path / "notes" / "._labels.csv", b"\0\5")
    for task in map(loaded, (tmp_path, tmp_path / "notes" / "labels.csv")):
        assert [item.images[0].data for item in task.load([one.id for one in task.entries])] == [picture(0), picture(1)]


def test_a_missing_picture_is_not_replaced_by_its_namesake(tmp_path):
    write(pictures_at(tmp_path, ["1.png", "masks/2.png"]) / "items.csv", "image,answer\n1.png,a\n2.png,b\n")
    with pytest.raises(BadInput, match=r"line 3: 2\.png: No such file"):
        loaded(tmp_path)


@pytest.mark.parametrize(
    ("tables", "needs", "cause"),
    [
        ({"a.csv": "image,answer\n1.png,a\n2.png,b"}, "pictures", "none of the pictures that 2 rows name"),
        ({"a.csv": "question,answer,image_id\nHow?,a,1"}, "pictures", "`image_id` in a.csv names pictures"),
        ({"a.csv": "part,answer\n1,a\n2,b"}, "columns", "no column holds the pictures"),
        ({"a.csv": "Bild,Antwort\n1.png,a"}, "columns", "a.csv has no column named 'answer' (it has: bild, antwort)"),
        ({"a.csv": "image,label\n1.png,a", "x/b.csv": "image,label\n1.png,a"}, "table", "tables: a.csv, x/b.csv"),
        ({"a.csv": "image,answer\n1.png,нет".encode("cp1251")}, "encoding", "the encoding of a.csv"),
    ],
)
def test_a_folders_problem_is_said_once_and_without_its_place(tables, needs, cause, tmp_path):
    for name, text in tables.items():
        write(tmp_path / "upload" / name, text)
    with pytest.raises(TaskProblem) as caught:
        loaded(tmp_path / "upload", confine_to=tmp_path / "upload")
    assert (caught.value.needs, cause in caught.value.cause, str(tmp_path) in str(caught.value)) == (needs, True, False)


def test_papers_beside_class_folders_are_no_tables(tmp_path):
    papers = {
        "LICENSE.txt": "MIT, mostly\nSee, above",
        "classes.txt": "cat\ndog",
        "dataset-metadata.json": '{"a": 1, "b": 2}',
    }
    for name, text in papers.items():
        write(tmp_path / name, text)
    assert answers(loaded(pictures_at(tmp_path, ["cat/1.png", "dog/1.png"]))) == ["cat", "dog"]
    assert tables_in(tmp_path) == {}
    write(tmp_path / "labels.csv", "image,answer\ncat/1.png,grey\ndog/1.png,brown\n")
    assert answers(loaded(tmp_path)) == ["grey", "brown"] and tables_in(tmp_path) == {"labels.csv": ["image", "answer"]}


@pytest.mark.parametrize("last", ["Total,,7", "Grand total:,,7", ",Summe,7"])
def test_a_row_of_totals_is_no_item(last, tmp_path):
    rows = f"question,image,answer\nTotal,1.png,3\nTotal,2.png,4\n{last}\n"
    task = loaded(write(pictures_at(tmp_path, ["1.png", "2.png"]) / "a.csv", rows))
    assert answers(task) == ["3", "4"] and "a.csv line 4" in task.warnings[0]


def test_the_same_picture_with_two_answers_is_named(tmp_path):
    write(pictures_at(tmp_path, ["cat/1.png", "dog/2.png"]) / "dog" / "3.png", picture(0))
    assert kinds(loaded(tmp_path)) == {"contradictions": ("cat/1.png", "dog/3.png")}


def test_uneven_and_rare_classes_are_noted():
    task = task_from_items([{"id": n, "question": f"{n}?", "answer": "crack" if n < 2 else "ok"} for n in range(40)])
    assert kinds(task) == {"uneven_classes": ("0", "1"), "rare_classes": ("0", "1")}


@pytest.mark.parametrize("cells", [[["rust", "dent"], ["rust"], []], ["rust; dent", "rust", ""]])
def test_all_of_a_list_of_labels_are_true_at_once(cells, tmp_path):
    rows = [{"image": f"{n}.png", "labels": cell} for n, cell in enumerate(cells)]
    task = loaded(write_jsonl(pictures_at(tmp_path, ["0.png", "1.png", "2.png"]) / "a.jsonl", rows))
    replies = ["rust, dent", "Dent and rust.", '["dent", "rust"]', "dent", "dent, rust, chip", "none"]
    assert [score(task, 0, f"<answer>{reply}</answer>") for reply in replies] == [1, 1, 1, 0, 0, 0]
    assert [score(task, 2, reply) for reply in ("None", "[]", "rust", "")] == [1, 1, 0, 0]
    assert task.metric.instruction.endswith("The labels are: dent, rust.")


def test_donuts_fields_are_unwrapped():
    gold = json.dumps({"gt_parse": {"total": 1.5}, "meta": {"version": 1}})
    assert answers(task_from_items([{"question": "?", "answer": gold}])) == ['{"total": 1.5}']


def test_a_box_counts_in_the_picture_as_it_was_sent_and_must_lie_inside():
    item = {"question": "Where?", "image": Image.new("1", (2000, 1000)), "answer": [1000, 500, 1400, 800]}
    task = task_from_items([item])
    assert "fractions" in task.metric.instruction
    boxes = ["[0.5, 0.5, 0.7, 0.8]", "[250, 125, 350, 200]", "[1000, 500, 1400, 800]", "[500, 250, 700, 400]"]
    assert [score(task, 0, box, **{SENT_EDGE: 500}) for box in boxes] == [1, 1, 1, 0]
    with pytest.raises(BadInput, match=r"item 2: the box .* lies outside its picture of 2000 x 1000"):
        task_from_items([item, item | {"answer": [2100, 900, 2400, 1200]}])


@pytest.mark.parametrize("odd", ["n/a", "-", "?", "twelv"])
def test_one_word_among_numbers_is_a_bad_row(odd):
    items = [{"question": f"{n}?", "answer": odd if n == 7 else n + 0.5} for n in range(40)]
    with pytest.raises(BadInput, match="item 8: the answer"):
        task_from_items(items)
    assert task_from_items(items, settings=TaskSettings(skip_bad_rows=True)).metric.name == "number"


def test_several_files_are_one_task_with_one_list_of_classes(tmp_path):
    pictures_at(tmp_path, ["old/cat/1.png", "old/dog/1.png", "test/cat/1.png", "test/owl/1.png"])
    task = loaded(tmp_path / "old", tmp_path / "test")
    assert [(one.id, one.split) for one in task.entries[1:3]] == [("dog/1.png", None), ("2:cat/1.png", "test")]
    assert {one.choices for one in task.entries} == {("cat", "dog", "owl")}
    assert task.load(["2:cat/1.png"])[0].images[0].data == picture(2) and task.origin.more == (str(tmp_path / "test"),)


@pytest.mark.parametrize("resplit", [False, True])
def test_only_checked_predictions_are_labels_and_none_is_tested(resplit, tmp_path):
    pictures_at(
        tmp_path, [*(f"old/{('cat', 'dog')[n % 2]}/{n}.png" for n in range(20)), *(f"{n}.png" for n in range(9))]
    )
    marks = ["x", "TRUE", "yes", "", "FALSE", "no", "0", "", ""]
    rows = [f'{n}.png,{n}.png,What?,dog,false,{mark},A,"[""cat"", ""dog""]"\n' for n, mark in enumerate(marks)]
    fixed = write(tmp_path / "out.csv", "id,images,question,answer,accepted,checked,choice,choices\n" + "".join(rows))
    task = loaded(tmp_path / "old", fixed, resplit=resplit)
    corrected = {entry.id for entry in task.entries[20:]}
    assert corrected == {"2:0.png", "2:1.png", "2:2.png"} and "6 of the recipe's own answers" in task.warnings[0]
    for seed in range(5):
        splits = split(task.entries, seed=seed, train=2, dev=4)
        assert corrected <= {*splits.train, *learning_items(task.entries, splits, 99, 99)} - {*splits.test}


def test_a_corrected_field_wins_over_the_whole_answer(tmp_path):
    row = {"images": "1.png", "answer": '{"Shop Name": "=A", "total": 3, "vat": 1}', "accepted": False, "checked": "x"}
    row |= {"answer.Shop Name": "'=B", "answer.total": "4.5", "answer.vat": ""}
    task = loaded(write_jsonl(pictures_at(tmp_path, ["1.png"]) / "out.jsonl", [row]))
    assert json.loads(answers(task)[0]) == {"Shop Name": "=B", "total": 4.5, "vat": None}


def test_one_date_that_can_only_be_day_first_settles_the_others():
    task = task_from_items([{"question": date, "answer": date} for date in ("03/04/2024", "25/12/2024")])
    assert task.load([task.entries[0].id])[0].details == {"day_first": True}


def test_an_edit_counts_as_a_check_whichever_column_it_is_in(tmp_path):
    was = {"shop": "A", "total": 3}
    edits = [{}, {"answer": json.dumps(was | {"shop": "B"})}, {"fields": was | {"total": 4}, "checked": "x"}]
    edits.append(edits[1] | edits[2])
    row = {"answer": json.dumps(was), "predicted": json.dumps(was), "fields": was, "accepted": False, "checked": None}
    rows = [row | edit | {"images": f"{number}.png"} for number, edit in enumerate(edits)]
    task = loaded(write_jsonl(pictures_at(tmp_path, [row["images"] for row in rows]) / "out.jsonl", rows))
    assert [list(json.loads(answer).values()) for answer in answers(task)] == [["B", 3], ["A", 4], ["B", 4]]
    # With nothing else to test on, they are split like any items.
    assert {entry.split for entry in task.entries} == {None} and "speaks only of such rows" in " ".join(task.warnings)


def test_a_spreadsheets_respelling_undoes_no_correction(tmp_path):
    was = {"date": "2024-03-25", "number": "0042"}
    row = {"answer": json.dumps(was), "predicted": json.dumps(was), "accepted": False, "checked": "x"}
    row |= {"answer.date": "25/03/2024", "answer.number": "42"}
    rows = [row | {"images": "1.png"}, row | {"images": "2.png", "answer": json.dumps(was | {"date": "2024-08-25"})}]
    task = loaded(write_jsonl(pictures_at(tmp_path, ["1.png", "2.png"]) / "out.jsonl", rows))
    assert [[*json.loads(one).values()] for one in answers(task)] == [["25/03/2024", "0042"], ["2024-08-25", "0042"]]


@pytest.mark.parametrize(
    ("label", "count", "are_classes"),
    [("AB {:04}", 30, False), ("{:05}", 30, False), ("{}.5 bar", 4, False), ("D{:02}", 4, True), ("kind {}", 30, True)],
)
def test_plates_and_readings_that_come_again_are_not_given_away(label, count, are_classes, tmp_path):
    rows = [{"image": "1.png", "label": label.format(number // 2)} for number in range(2 * count)]
    task = loaded(write_jsonl(pictures_at(tmp_path, ["1.png"]) / "items.jsonl", rows))
    assert (label.format(1) in task.load([task.entries[0].id])[0].prompt) == are_classes


def test_accents_and_spaces_in_the_settings_are_read_as_a_cells_are(tmp_path):
    table = write(tmp_path / "items.csv", "part,Größe\n1,a\n2,b\n")
    with pytest.raises(TaskProblem, match="no column holds the pictures"):
        loaded(table, question="Quelle taille\xa0?", columns={"answer": "Gro\u0308ße"})


def test_json_that_is_keyed_by_picture_is_shown_the_form_to_take(tmp_path):
    with pytest.raises(BadInput, match="should hold a list of items, such as"):
        loaded(write(tmp_path / "readings.json", '{"1.jpg": 4.2, "2.jpg": 0.5}'))
