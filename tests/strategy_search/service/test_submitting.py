import io
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from zipfile import ZipFile

import pytest
from PIL import Image

from strategy_search.executors.methods.scenes.formats import encode_splat
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Example, Strategy
from strategy_search.running.preparing import prepare_search
from strategy_search.service import packed_task
from strategy_search.service.archives import unzipped, zipped
from strategy_search.service.messages import Submission
from strategy_search.storage import runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.journal import Journal
from strategy_search.tasks import load_task, task_from_items
from tests.support import layouts
from tests.support.scenario import dot_items
from tests.support.scenes import blobs
from tests.support.service import upload, zipped_items, zipped_with_accents

pytestmark = pytest.mark.slow

SUMS = "Frage;answer\n" + "".join(f"What is {number} + 1?;{number + 1}\n" for number in range(40))


@pytest.fixture
def sums(api):
    return upload(api, SUMS, "Sums.CSV").json() | {"budget_usd": 5, "columns": {"question": "Frage"}}


def accepted(answer):
    assert answer.is_success, answer.text
    return answer.json()


def refusal(answer, status=422):
    assert answer.status_code == status, answer.text
    return answer.json()["detail"]


@pytest.fixture(autouse=True)
def _few_generated_items(monkeypatch):
    monkeypatch.setattr("strategy_search.tasks.generated.GENERATED_ITEMS", 40)


def test_an_estimate_stores_and_calls_nothing(api, provider, store):
    estimate = api.post("/api/estimates", json={"task": "circled-letter"}).json()
    assert estimate["is_paid"] and estimate["estimated_usd"] > 0 and estimate["test"] == 14
    assert runs.count(store) == 0 and not provider.calls


@pytest.mark.parametrize(("inside", "task"), [("", "my-dots"), ("wrapped/", "wrapped")])
def test_a_zip_of_items_becomes_a_queued_run(api, tmp_path, store, inside, task):
    sent = upload(api, zipped_items(tmp_path / "dots", inside), "My dots.zip").json()
    answer = api.post("/api/runs", json=sent | {"budget_usd": 20})
    run = api.get(answer.headers["location"]).json()
    assert (answer.status_code, run["status"], run["task"], run["budget_usd"]) == (201, "queued", task, 20)
    journal = Journal(store, run["run"])
    assert journal.item(journal.items()[0].id).images[0].width == 96


def test_a_zip_may_hold_a_gaussian_scene(api, store):
    scene = encode_splat(blobs(((0, 0, 0), 0.3, 1, (1, 0, 0))))
    rows = [
        {"question": "Colour?", "answer": ("red", "pink")[n % 2], "scene": "a.splat", "camera": {"width": 20 + n}}
        for n in range(30)
    ]
    sent = upload(api, zipped({"items.json": json.dumps(rows), "a.splat": scene})).json()
    journal = Journal(store, accepted(api.post("/api/runs", json=sent | {"budget_usd": 20}))["run"])
    item = journal.item(journal.items()[0].id)
    assert (item.scene.data, item.images[0].width) == (scene, item.camera.width)


@pytest.mark.parametrize(("in_table", "in_zip"), [("NFC", "NFC"), ("NFC", "NFD"), ("NFD", "NFC")])
def test_a_zip_may_hold_utf8_names_without_saying_so(api, in_table, in_zip):
    estimate = api.post("/api/estimates", json=upload(api, zipped_with_accents(in_table, in_zip)).json())
    assert estimate.json()["items"] == 40, estimate.text


def test_a_repeated_submission_is_one_job(api, sums, store):
    def send(body=sums):
        return api.post("/api/runs", json=body, headers={"Idempotency-Key": "monday"})

    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(send, [sums] * 4))
    assert sorted(answer.status_code for answer in answers) == [200, 200, 200, 201]
    assert len({answer.json()["run"] for answer in answers}) == runs.count(store) == 1
    assert "different submission" in refusal(send(sums | {"seed": 1}), 409)


def test_one_key_is_one_job_even_for_different_submissions_at_once(api, sums, store):
    def send(change):
        return api.post("/api/runs", json=sums | change, headers={"Idempotency-Key": "monday"}).status_code

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(send, [{"seed": seed} for seed in range(4)])) == [201, 409, 409, 409]
    assert runs.count(store) == 1


def test_a_submissions_digest_depends_only_on_what_was_meant():
    assert Submission(budget_usd=0).digest == Submission(budget_usd="0.0", seed=0).digest != Submission().digest
    assert Submission(task="mira").digest == fingerprint({"task": "mira"})


def test_an_estimate_says_when_a_cap_has_too_little_left(api, sums, settings):
    api.app.state.operations.settings = replace(settings, caps=[Cap(Decimal("0.5"), "day"), Cap(Decimal(99), "month")])
    (note,) = [note for note in api.post("/api/estimates", json=sums).json()["notes"] if "over all runs" in note]
    assert "a day" in note and "$0.50 left" in note and "by itself" in note


def test_runs_come_in_pages(api, sums):
    ids = [api.post("/api/runs", json=sums).json()["run"] for _ in range(3)]
    first = api.get("/api/runs", params={"limit": 2}).json()
    last = api.get("/api/runs", params={"limit": 2, "offset": first["next_offset"]}).json()
    assert [run["run"] for run in first["runs"] + last["runs"]] == ids[::-1]
    assert (last["total"], last["next_offset"]) == (3, None)


def test_a_queued_run_can_be_cancelled_and_resumed(api, sums):
    run = f"/api/runs/{api.post('/api/runs', json=sums).json()['run']}"
    assert api.post(f"{run}/cancel").json()["status"] == "cancelled"
    resumed = api.post(f"{run}/resume", json={"budget_usd": 9}).json()
    assert (resumed["status"], resumed["budget_usd"], resumed["winner"]) == ("queued", 9, None)
    assert "no run" in refusal(api.post("/api/runs/nothing/cancel"), 404)


def test_a_resume_waits_for_a_cancel_and_leaves_a_finished_run_alone(api, sums, store):
    run_id = api.post("/api/runs", json=sums).json()["run"]
    run = f"/api/runs/{run_id}"
    with runs.claim(store, run_id):
        runs.change(store, run_id, status="running")
        assert api.post(f"{run}/cancel").json()["cancelling"]
        assert "being cancelled" in refusal(api.post(f"{run}/resume"), 409)
        runs.end(store, run_id, "finished")
    assert api.post(f"{run}/resume").json().items() >= {"status": "finished", "cancelling": False}.items()
    assert "has finished" in refusal(api.post(f"{run}/resume", json={"budget_usd": 9}), 409)


def test_a_resume_takes_up_the_profile_as_it_is_now_offered(api, sums, store, settings):
    operations, old = api.app.state.operations, settings.profile(None)
    new = old.model_copy(update={"search": old.search.model_copy(update={"concurrency": 3})})
    run = api.post("/api/runs", json=sums | {"metric": "judge"}).json()
    resume = f"/api/runs/{run['run']}/resume"
    assert run["profile"] == "scripted"

    operations.settings = replace(settings, profiles={"other": old, "scripted": new})
    assert api.post(resume).json()["profile"] == "scripted"
    assert runs.get(store, run["run"]).spec["config"]["search"]["concurrency"] == 3
    operations.settings = replace(settings, profiles={"other": old})
    assert "no longer offered" in refusal(api.post(resume), 409)
    assert api.post(resume, json={"profile": "other"}).json()["profile"] == "other"


def test_a_clients_strategy_never_reaches_an_unconfined_profile(api, sums, settings):
    operations, confined = api.app.state.operations, settings.profile(None)
    loose = confined.model_copy(update={"sandbox": confined.sandbox.model_copy(update={"unconfined": True})})
    operations.settings = replace(settings, profiles={"scripted": confined, "loose": loose})
    body = sums | {"strategies": [{"name": "mine", "opening": "print(1)"}]}
    assert "unconfined" in refusal(api.post("/api/runs", json=body | {"profile": "loose"}))
    mine, plain = (f"/api/runs/{api.post('/api/runs', json=one).json()['run']}/resume" for one in (body, sums))
    assert "unconfined" in refusal(api.post(mine, json={"profile": "loose"}))
    assert api.post(plain, json={"profile": "loose"}).is_success
    operations.settings = replace(settings, profiles={"scripted": loose})
    assert "unconfined" in refusal(api.post(mine))
    asked = {"data": {"run": mine.split("/")[3], "candidate": "mine"}, "files": {"pictures": b"any"}}
    assert "unconfined" in refusal(api.post("/api/answers", **asked))
    operations.settings = replace(settings, profiles={"other": confined})
    assert "no longer offered" in refusal(api.post("/api/answers", **asked), 409)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"base_url": "http://127.0.0.1:9"}, "base_url"),
        ({"api_key_env": "HOME"}, "api_key_env"),
        ({"data": "items.jsonl"}, "data"),
        ({"profile": "gemini"}, "no profile"),
        ({"task": "./items.jsonl"}, "task"),
        ({"task": "tests", "upload": None}, "not a named task"),
        ({"task": "blink:../other"}, "task"),
        ({"metric": "json:loads"}, "no Python metric"),
        ({"budget_usd": None}, "set a cap"),
        ({"budget_usd": "NaN"}, "budget_usd"),
        ({"upload": "0" * 64}, "no such upload"),
        ({"upload": None}, "give a named"),
        (
            {"strategies": [{"name": "x", "examples": [{"question": "q", "answer": "a", "images": ["../x"]}]}]},
            "outside",
        ),
    ],
)
def test_what_a_client_may_not_give(api, sums, store, change, cause):
    assert cause in refusal(api.post("/api/runs", json=sums | change))
    assert runs.count(store) == 0


@pytest.mark.parametrize(
    "fields",
    [
        r'"strategies": [{"name": "x", "guidance": "\ud800"}]',
        r'"columns": {"\ud800": "\ud800"}',
        r'"profile": "\ud800"',
        r'"\ud800": 1',
        '"strategies": [{"name": "x", "max_turns": NaN}]',
        '"strategies": ' + "[" * 5000 + "]" * 5000,
    ],
    ids=range(6),
)
def test_json_that_only_a_lenient_parser_reads_is_refused(api, sums, fields):
    headers = {"Content-Type": "application/json", "Idempotency-Key": "k"}
    assert api.post("/api/runs", content=f"{json.dumps(sums)[:-1]}, {fields}}}", headers=headers).status_code in (
        400,
        422,
    )


def test_items_cannot_name_a_picture_outside_their_upload(api, tmp_path):
    Image.new("RGB", (8, 8)).save(private := tmp_path / "private.png")
    for path in (str(private), "../../../../private.png"):
        rows = "\n".join(json.dumps({"question": f"{n}?", "answer": "a", "image": path}) for n in range(30))
        detail = refusal(api.post("/api/estimates", json=upload(api, rows, "items.jsonl").json()))
        assert "outside" in detail and str(tmp_path / "home") not in detail


@pytest.mark.parametrize("name", ["../escaped.txt", "a/../../escaped.txt", "..\\escaped.txt", "{tmp}/escaped.txt"])
def test_a_zip_cannot_write_outside_its_folder(api, tmp_path, store, name):
    assert "points outside" in refusal(upload(api, zipped({name.format(tmp=tmp_path): b"x"})))
    assert not list(tmp_path.rglob("escaped.txt")) and not list((store.home / "uploads").iterdir())


def test_uploads_are_bounded(api, store):
    assert "limit of 1 MiB" in refusal(upload(api, bytes(2**20 + 1)), 413)
    assert upload(api, iter([bytes(2**19)] * 3)).status_code == 413
    assert "unpacks to more" in refusal(upload(api, zipped({"items.csv": bytes(2**21)})), 413)
    assert "cannot be unpacked" in refusal(upload(api, b"not a zip"))
    assert "should end in" in refusal(upload(api, b"", "metric.py"))
    assert not list((store.home / "uploads").iterdir())


def test_a_named_task_takes_an_upload_only_for_a_strategys_pictures(api, sums):
    picture = Picture.from_image(Image.new("RGB", (9, 9)))
    start = {"$schema": "x", "name": "mine", "examples": [{"question": "q", "answer": "a", "images": [picture.path]}]}

    def estimate(files):
        sent = upload(api, zipped({picture.path: picture.data} | files)).json()
        return api.post("/api/estimates", json=sent | {"task": "circled-letter", "strategies": [start]})

    assert estimate({}).is_success and estimate({"strategy.json": b"{}"}).is_success
    assert "not both" in refusal(estimate({"sums.csv": SUMS.encode()}))
    assert "not both" in refusal(api.post("/api/runs", json=sums | {"task": "circled-letter"}))


def packed(api, task, strategies=()):
    packed_task.pack(archive := io.BytesIO(), task, api.app.state.operations.profiles()[0].search, 3, strategies)
    return archive.getvalue()


def test_a_packed_task_holds_only_the_sample_and_gives_the_run_that_a_local_search_would(api, settings, store):
    settings.profiles["scripted"] = settings.profile(None).with_options(learn=20)
    task, picture = task_from_items(dot_items(120)), Picture.from_image(Image.new("RGB", (9, 9)))
    mine = Strategy(name="mine", examples=[Example(question="q", answer="a", images=[picture])])
    archive, start = packed(api, task, [mine]), mine.model_dump(mode="json")
    body = upload(api, archive).json() | {"budget_usd": 20, "seed": 3, "strategies": [start]}
    journal = Journal(store, accepted(api.post("/api/runs", json=body))["run"])
    local = prepare_search(task, settings.profile(None), seed=3)
    assert {row.id: row.split for row in journal.items()} == local.chosen
    assert len(local.chosen) < len(ZipFile(io.BytesIO(archive)).namelist()) < len(local.chosen) + 10
    assert journal.strategy(journal.candidates()["mine"]).pictures == [picture]
    assert "another profile or seed" in refusal(api.post("/api/runs", json=body | {"seed": 4}))


def test_a_local_copy_of_a_benchmark_arrives_whole(api, store, tmp_path):
    task = load_task("mira", data=layouts.mira(tmp_path / "copy", count=30))
    body = upload(api, packed(api, task)).json() | {"budget_usd": 20, "seed": 3}
    run = api.post("/api/runs", json=body).json()
    journal = Journal(store, run["run"])
    ids = [row.id for row in journal.items()]
    assert list(map(journal.item, ids)) == task.load(ids)
    assert (run["task"], run["metric"]["name"]) == ("mira", "mira")
    assert runs.get(store, run["run"]).spec["licence"] == task.licence


def test_a_packed_task_cannot_name_a_python_metric(api):
    files = unzipped(packed(api, task_from_items(dot_items())), 2**20)
    files[packed_task.MANIFEST] = json.dumps(json.loads(files[packed_task.MANIFEST]) | {"metric": "json:loads"})
    assert "no Python metric" in refusal(api.post("/api/estimates", json=upload(api, zipped(files)).json()))
