"""Results that would be wrong or unearned."""

import json
from decimal import Decimal

import pytest

from strategy_search.export import build_export
from strategy_search.export.provenance import departures
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Example, Strategy, strategy_from
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.written import Written
from strategy_search.running.gate import given_away
from strategy_search.running.preparing import prepare_evaluation, prepare_search
from strategy_search.running.seen import Seen, seen_in_run
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import ItemRow
from strategy_search.tasks import task_from_items
from tests.support.runs import resume, search
from tests.support.scenario import dot_items, is_proposer, respond

pytestmark = pytest.mark.slow

ITEMS = [item | {"group": f"pair-{number // 2}"} for number, item in enumerate(dot_items(80))]


def exported(store, run):
    return strategy_from(json.loads(build_export(store, run.run).files["strategy.json"]), None, "")


def chosen_on(store, run):
    return {row.item["group"] for row in Journal(store, run.run).items() if row.split in ("train", "dev")}


def groups_tested(prepared):
    groups = {entry.id: entry.group for entry in prepared.task.entries}
    return {groups[item] for item, split in prepared.chosen.items() if split == "test"}


def test_no_strategy_is_tested_on_what_it_or_its_forebears_were_chosen_on(store, one_turn, tmp_path, monkeypatch):
    config = one_turn()
    first = search(store, config, task=task_from_items(ITEMS[:60]))
    second = search(store, config, task=task_from_items(ITEMS[:60]), seed=1, strategies=[exported(store, first)])
    recipe, seen = exported(store, second), chosen_on(store, first) | chosen_on(store, second)

    monkeypatch.setenv("STRATEGY_SEARCH_HOME", str(tmp_path / "another"))
    renamed = task_from_items([item | {"id": f"new-{n}", "question": "Hue?"} for n, item in enumerate(ITEMS[::-1])])
    for seed in range(2, 6):
        assert groups_tested(prepare_search(renamed, config, seed=seed)) & seen
        for prepared in (
            prepare_search(renamed, config, seed=seed, strategies=[recipe]),
            prepare_evaluation(renamed, config, [recipe], seed=seed),
        ):
            assert (prepared.plan.test, groups_tested(prepared) & seen) == (14, set())
            assert any("moved out of the test split" in note for note in prepared.notes)
    assert "flatters" in prepare_evaluation(renamed, config, [recipe], which="all").notes[-1]


def test_a_proposer_cannot_hand_in_what_knows_the_test_and_passes_on_what_it_has_seen(store, one_turn):
    task, external = task_from_items(ITEMS[:60]), one_turn(proposer={"kind": "external"})
    recipe = exported(store, search(store, one_turn(), task=task))
    waiting = search(store, external, task=task, seed=1)
    with pytest.raises(BadInput, match=r"chosen on \d+ of this run's test items"):
        resume(store, waiting, candidates=[Written.of(recipe)])

    item = Journal(store, waiting.run).item(Journal(store, waiting.run).items_of("test")[0].id)
    example = Example(question=item.prompt, images=item.images, answer=item.answer)
    with pytest.raises(BadInput, match="1 of this run's test items, or holds them as worked examples"):
        resume(store, waiting, candidates=[Written.of(Strategy(name="knows", examples=[example]))])

    elsewhere = search(store, external, task=task_from_items(ITEMS[60:]))
    heir = exported(store, resume(store, elsewhere, candidates=[Written.of(recipe)], finish=True))
    assert set(recipe.provenance["seen"]) < set(heir.provenance["seen"])


def test_an_export_without_fingerprints_is_warned_of(one_turn):
    old = Strategy(name="old", provenance={"run": "r2345678"})
    assert "export r2345678` in its own home" in prepare_evaluation(task_from_items(ITEMS), one_turn(), [old]).notes[-1]


def test_learning_items_are_stored_apart_and_are_seen_once_a_candidate_learns(store, one_turn):
    task = task_from_items(ITEMS)
    config = one_turn(search={"train": 4, "dev": 4, "test": 10, "learn": 14})
    journal = Journal(store, prepare_search(task, config, budget=Decimal(1)).save(store))
    units = {name: {row.unit for row in journal.items() if row.split == name} for name in ("learn", "dev", "test")}
    assert len(journal.items_of("learn")) == 10 and not units["learn"] & (units["dev"] | units["test"])

    def known():
        return Seen(frozenset(seen_in_run(journal))).items_in(task.entries)

    learnt_from = {item.id for item in journal.items_of("learn")}
    assert learnt_from - known()
    learner = Strategy(name="learner").model_copy(update={"toolkits": ("learn",)})
    journal.open_round(1, {})
    journal.record_proposal(1, "", [Candidate.model_construct(strategy=learner, origin="user")], (), ())
    assert learnt_from <= known() and not known() & {item.id for item in journal.items_of("test")}


def test_a_gain_that_is_only_a_shift_in_guessing_is_called_that(store, provider, one_turn):
    def guesses(call):
        if is_proposer(call):
            return respond(call)
        return f"<answer>{'red' if 'Look harder' in call.system else 'purple'}</answer>"

    provider.respond = guesses
    items = [item | {"answer": "red"} if number % 2 else item for number, item in enumerate(dot_items(70))]
    run = search(store, one_turn(search={"rounds": 1, "test": 40}), task=task_from_items(items))
    test = run.test
    assert (test.verdict, test.constant_answer, test.constant) == ("better", "red", test.winner)
    assert "only a shift in guessing" in run.conclusion
    assert any("baseline gave the same answer, 'purple', in all 40" in note for note in run.notes)
    assert build_export(store, run.run).warnings == [run.conclusion]


def test_the_constant_answer_is_not_chosen_on_the_test(store, one_turn):
    items = [
        item
        | ({"split": "test", "answer": "blue"} if number >= 20 else {"split": "train", "answer": "green"})
        | ({"answer": "red"} if number % 10 == 0 else {})
        for number, item in enumerate(dot_items())
    ]
    test = search(store, one_turn(search={"rounds": 1}), task=task_from_items(items)).test
    assert (test.constant_answer, test.constant) == ("green", 0)


def test_an_unproven_winner_says_so_in_every_file_that_an_agent_loads(store, provider, one_turn):
    def good_until_the_test(call):
        return "<answer>none</answer>" if "[test]" in call.text else respond(call)

    provider.respond = good_until_the_test
    items = [
        item | ({"split": "test", "question": "Colour? [test]"} if number >= 20 else {"split": "train"})
        for number, item in enumerate(dot_items())
    ]
    run = search(store, config := one_turn(), task=task_from_items(items))
    assert (run.winner.name != "baseline", run.test.verdict) == (True, "unproven")
    files = build_export(store, run.run).files
    skill = next(content for path, content in files.items() if path.endswith("SKILL.md"))
    assert b"is unproven" in skill and b"is unproven" in files["prompt.md"].partition(b"-->")[2]
    assert b"Keep the baseline." in files["report.html"] and b"Keep the baseline." in files["strategy.json"]
    assert "did not beat the baseline" in next(departures(exported(store, run), config))


@pytest.mark.parametrize(("groups", "verdict"), [(5, "unproven"), (12, "better")])
def test_too_few_groups_promise_no_gain_but_unequal_ones_can_show_it(store, provider, one_turn, groups, verdict):
    marks = [{"split": "train"}] * 20 + [{"split": "test", "group": f"g{min(n, groups - 1)}"} for n in range(20)]
    items = [item | mark for item, mark in zip(dot_items(), marks, strict=True)]
    run = search(store, one_turn(search={"test": 20}), task=task_from_items(items))
    assert (run.plan.smallest_gain == 1, run.test.winner, run.test.verdict) == (groups == 5, 1, verdict)
    assert ("only 5 independent groups: add new groups" in run.conclusion) == (groups == 5)


@pytest.mark.parametrize(
    ("answers", "text", "held"),
    [
        (["01264904", "04124498", "12345670", "99887766"], "If unsure, say 04124498.", ["1"]),
        (["heron", "egret", "stork", "crane"], "table = {(9, 9): 'Heron', (8, 9): 'stork'}", ["0", "2"]),
        (["heron", "egret", "stork", "crane"], "Look at the neck, as you would for a heron.", []),
        (["K7Q", "X2M", "P9Z", "417"], "codes = ['K7Q', 'X2M', 'P9Z', 417]", ["0", "1", "2", "3"]),
        (["255", "100", "512", "417"], "resize(threshold(image_1, 100), 512).point(lambda v: 255 - v)", []),
        (["yellow", "green"] * 3, "It is yellow or green.", []),
        (["1024", "2048", "4096", "8192"], "resize(image_1, 10240)", []),
    ],
)
def test_train_answers_are_told_from_vocabulary(answers, text, held):
    assert given_away(Strategy(name="x", guidance=text), rows_of(train=answers)) == held


def test_class_names_are_vocabulary_however_small_train_is():
    birds = ["heron", "egret", "stork", "crane", "ibis"]
    listing = Strategy(name="x", guidance=f"It is one of: {', '.join(birds)}.")
    assert given_away(listing, rows_of(train=birds, dev=birds[:3])) == []
    assert given_away(listing, rows_of(train=[*birds, *birds[:3]])) == []
    assert given_away(listing, rows_of(train=birds, dev=["swan"], test=birds)) == list("01234")


def rows_of(**answers):
    labelled = [(split, answer) for split, some in answers.items() for answer in some]
    items = [Item(id=str(n), question="What is it?", answer=answer) for n, (_, answer) in enumerate(labelled)]
    return [
        ItemRow(split=split, unit=item.id, item=item.model_dump(mode="json"))
        for (split, _), item in zip(labelled, items, strict=True)
    ]
