import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest
from PIL import Image

from strategy_search.executors import kept
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.reports.costs import costs
from strategy_search.reports.summary import newest, report
from strategy_search.running.driver import drive
from strategy_search.running.home_check import check_pictures
from strategy_search.running.preparing import prepare_evaluation
from strategy_search.running.pruning import prune
from strategy_search.storage import pruning, runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import now
from strategy_search.tasks import task_from_items
from tests.support.runs import paid_twice, search
from tests.support.scenario import TINY, dot_items

pytestmark = pytest.mark.slow

PLAIN = Strategy(name="plain", toolkits=())
ENLARGE = Strategy(name="enlarge", opening="display(generate_image('Enlarge the dot.', image_1))")


def queued(store, config, items, strategy=PLAIN):
    return prepare_evaluation(task_from_items(items), config, [strategy], budget=Decimal(50), which="all").save(store)


def evaluated(store, config, items, strategy=PLAIN):
    drive(store, run_id := queued(store, config, items, strategy))
    assert report(store, run_id).status == "finished"
    return run_id


def files(store):
    return {path.name: path.stat().st_size for path in (store.home / "images").iterdir()}


def spent_today(store):
    with store.transaction() as connection:
        return sum(Cap(Decimal(1), "day").committed(connection, "").values())


def test_kept_results_of_tools_go_too(store):
    kept.keep("a reading", kept.Kept(b"text", 1))
    assert prune(store, dry_run=True).freed_bytes and kept.find("a reading")
    prune(store)
    assert kept.find("a reading") is None


def test_a_run_goes_with_its_files_and_calls_and_its_spend_stays_counted(store, one_turn, provider):
    run = evaluated(store, one_turn(), dot_items(4))
    (store.home / "images" / "notes.txt").write_text("mine")
    kept.free(store.home)
    before = files(store)
    foreseen = prune(store, [run], dry_run=True)
    assert files(store) == before
    assert report(store, run).status == "finished"
    assert (foreseen.files, foreseen.calls, foreseen.freed_bytes) == (4, 4, sum(before.values()) - len("mine"))

    done = prune(store, [run])
    assert (done.runs, done.files, done.calls) == (foreseen.runs, 4, 4)
    assert (list(files(store)), newest(store)) == (["notes.txt"], [])
    assert costs(store).spent_usd == costs(store, run).spent_usd == spent_today(store) == provider.spent > 0
    assert b"What colour" not in b"".join(path.read_bytes() for path in store.home.glob("runs.sqlite*"))
    with pytest.raises(BadInput, match="was pruned"):
        report(store, run)
    assert prune(store, [run]).runs == []


def test_what_another_run_reused_stays_until_that_run_goes_too(store, configure, provider):
    config, items = configure(), dot_items(3)
    first, second = evaluated(store, config, items, ENLARGE), evaluated(store, config, items[:2], ENLARGE)
    done = prune(store, [first])
    assert (done.calls, done.shared_calls) == (2, 4)
    check_pictures(store, second)
    third = evaluated(store, config, items[:2], ENLARGE)
    assert paid_twice(provider) == []
    assert (prune(store, [second, third]).shared_calls, files(store)) == (0, {})


def test_later_verdicts_still_know_what_a_pruned_search_saw(store, one_turn):
    prune(store, [search(store, one_turn(search=TINY)).run])
    assert search(store, one_turn(search=TINY)).test.earlier_looks == 1


def test_age_chooses_and_a_run_at_work_stays(store, one_turn):
    config, items = one_turn(), dot_items(4)
    old, new, batched = (evaluated(store, config, [item]) for item in items[:3])
    waiting, long_ago = queued(store, config, items[3:]), now() - timedelta(days=9)
    for run in (old, batched):
        runs.change(store, run, ended_at=long_ago)
    for run in (new, waiting):
        runs.change(store, run, created_at=long_ago)
    runs.change(store, batched, status="stopped", stop_reason="awaiting_batch")
    for named in ([old, waiting], [old, "rnothing"]):
        with pytest.raises(BadInput, match=named[1]):
            prune(store, named)
    with pytest.raises(BadInput, match="days"):
        prune(store, older_than=float("nan"))
    assert prune(store).runs == prune(store, [new], older_than=7).runs == []
    done = prune(store, older_than=7)
    assert ([one.run for one in done.runs], set(done.kept)) == ([old], {waiting, batched})
    assert len(files(store)) == 3


def test_the_next_prune_finishes_one_that_was_killed(store, one_turn, monkeypatch):
    run = evaluated(store, one_turn(), dot_items(3))
    with monkeypatch.context() as patch:
        patch.setattr(pruning, "sweep", lambda store: pytest.exit("killed"))
        with pytest.raises(pytest.exit.Exception):
            prune(store, [run])
    (store.home / "images" / "tmpabc").mkdir()
    done = prune(store, [run])
    assert (done.files, done.calls, files(store)) == (3, 3, {})


def test_a_file_that_is_stored_but_not_yet_named_is_not_swept(store, one_turn, monkeypatch):
    stored, may_go_on, keep = threading.Event(), threading.Event(), store.keep

    def keep_slowly(pictures):
        keep(pictures)
        stored.set()
        may_go_on.wait()

    monkeypatch.setattr(store, "keep", keep_slowly)
    keep([Picture.from_image(Image.new("RGB", (4, 4)))])
    with ThreadPoolExecutor() as threads:
        saving = threads.submit(queued, store, one_turn(), dot_items(1))
        stored.wait()
        sweeping = threads.submit(pruning.sweep, store)
        threading.Timer(0.3, may_go_on.set).start()
        assert sweeping.result().files == 1
    assert all(map(store.holds, Journal(store, saving.result()).items()[0].files))
