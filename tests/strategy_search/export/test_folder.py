import json
import sqlite3
from contextlib import closing, contextmanager
from html.parser import HTMLParser

import jsonschema
import optuna
import pytest

from strategy_search import BadInput, load_strategy
from strategy_search.configs import stock_strategies
from strategy_search.export import build_export
from strategy_search.export.provenance import cheapest_within_noise, without_places
from strategy_search.export.study import write_study
from strategy_search.proposers.edit_space import Edit
from strategy_search.storage import runs
from strategy_search.storage.tables import CandidateRow
from tests.support import scenario
from tests.support.manual import DOCS, example
from tests.support.provider import KEY

STARTED_FROM = "by --- example"
TOLD = ("strategy.json", "prompt.md", "report.html", "skills/dots-strategy/SKILL.md")


@contextmanager
def as_if(searched, **columns):
    row = runs.get(searched.store, searched.run.run)
    runs.change(searched.store, row.id, **columns)
    try:
        yield
    finally:
        runs.change(searched.store, row.id, **{name: getattr(row, name) for name in columns})


def test_provenance_says_what_was_measured(searched):
    provenance = json.loads((searched.out / "strategy.json").read_text())["provenance"]
    assert provenance["test"]["winner"] == 1
    assert provenance["test"]["verdict"] == "better"
    assert provenance["spent_usd"] == float(searched.run.spent_usd) > 0
    assert (provenance["task"], provenance["metric"], provenance["standing"]) == ("dots", "grading.py:same", "winner")
    assert provenance["models"]["reasoner"]["model"] == "open-reasoner"


def test_no_file_holds_a_key_an_address_or_a_folder(searched):
    said = f"{searched.folder}/grading.py failed at {searched.provider.url}/v1"
    with as_if(searched, notes=[said], message=said, status="stopped"):
        files = build_export(searched.store, searched.run.run, STARTED_FROM).files
    for secret in (KEY, "LOOPBACK_API_KEY", "127.0.0.1", "private folder", str(DOCS.parent), "taken at home"):
        assert [name for name, content in files.items() if secret.encode() in content] == []


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("/home/Ann Lee/my work/grade.py:same", "grade.py:same"),
        ("vlmevalkit:~/data/x.tsv", "vlmevalkit:x.tsv"),
        (r"in C:\Users\ann\x.csv", "in x.csv"),
        ("Qwen/Qwen3.5-27B", "Qwen/Qwen3.5-27B"),
        ("accounts/fireworks/models/x", "accounts/fireworks/models/x"),
        ("3 / 4 of 1/2", "3 / 4 of 1/2"),
        ("at https://gateway/secret/v1 now", "at (an address) now"),
    ],
)
def test_places_are_dropped_and_names_kept(text, kept):
    assert without_places(text) == kept


@pytest.mark.parametrize(("candidate", "words"), [(None, "best so far"), ("baseline", "has not finished")])
def test_a_stopped_run_says_so_in_every_file(searched, candidate, words):
    with as_if(searched, status="stopped", winner=None, result=None):
        export = build_export(searched.store, searched.run.run, candidate)
    assert words in export.warnings[0]
    for name in TOLD:
        assert words in export.files[name].decode()
        assert "no gain has been shown" in export.files[name].decode()


def test_a_runner_up_does_not_borrow_the_winners_test(searched):
    export = build_export(searched.store, searched.run.run, STARTED_FROM)
    assert export.provenance.test is None
    for name in TOLD:
        assert "runner-up" in export.files[name].decode()
        assert "is better" not in export.files[name].decode()


def test_the_cheapest_must_be_within_the_noise(searched):
    def line(name, merit, cost, dropped=False):
        fields = {"name": name, "merit": merit, "interval": (0.7, 0.95), "cost_per_item_usd": cost, "dropped": dropped}
        return searched.run.leaderboard[0].model_copy(update=fields)

    lines = [line("best", 0.9, 9), line("close", 0.8, 5), line("closer", 0.85, 6), line("far", 0.6, 1)]
    lines += [line("dropped", 0.8, 2, dropped=True), line("unscored", None, None)]
    assert cheapest_within_noise(searched.run.model_copy(update={"leaderboard": lines}), "best").name == "close"
    assert build_export(searched.store, searched.run.run, "cheapest").name == scenario.WINNER


def test_non_commercial_examples_are_flagged(searched):
    spec = runs.get(searched.store, searched.run.run).spec | {"non_commercial": True, "licence": "CC BY-NC 4.0"}
    with as_if(searched, spec=spec):
        export = build_export(searched.store, searched.run.run, STARTED_FROM)
    assert "examples" in export.warnings[-1]
    assert "non-commercial" in export.warnings[-1]
    assert all(b"CC BY-NC 4.0" in export.files[name] for name in TOLD)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page.decode())

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


@pytest.mark.parametrize("candidate", [None, STARTED_FROM, "baseline"])
def test_the_report_is_one_offline_file_in_which_text_stays_text(searched, candidate):
    page = build_export(searched.store, searched.run.run, candidate).files["report.html"]
    tags = Tags(page).found
    links = [value for _, attributes in tags for name, value in attributes.items() if name in ("src", "href")]
    assert links
    assert all(link.startswith("data:image/") for link in links)
    assert "script" not in {tag for tag, _ in tags}
    assert all(line.name.encode() in page for line in searched.run.leaderboard)


def test_the_prompt_has_the_tools_the_guidance_and_the_opening(searched):
    strategy, prompt = load_strategy(searched.out), (searched.out / "prompt.md").read_text()
    assert "- trim(" in strategy.framing.system
    for part in (strategy.framing.system, strategy.guidance, strategy.opening, strategy.framing.answer_instruction):
        assert part in prompt


def test_the_command_writes_a_runner_up_and_a_study(searched, tmp_path):
    cli = scenario.Cli(tmp_path, {"STRATEGY_SEARCH_HOME": str(searched.store.home)})
    written = cli.json("export", searched.run.run, "--out", "x", "--candidate", STARTED_FROM, "--optuna", "a b?.db")
    assert len(load_strategy(tmp_path / written["file"]).pictures) == 2

    (tmp_path / "a b?.db").rename(tmp_path / "studies.db")
    assert write_study(searched.store, searched.run.run, tmp_path / "studies.db") == written["study"]
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/studies.db")
    assert {trial.user_attrs["name"]: trial.value for trial in study.trials} == {
        line.name: line.merit for line in searched.run.leaderboard
    }
    assert study.best_params["has_opening"] is True


@pytest.mark.parametrize(
    "parameters",
    [
        Edit(("trim", "rotate"), {"trim.margin": 0.15, "rotate.degrees": 90}).parameters,
        Edit(layout="tiles", worded=True).parameters,
        {"reading": "count-pieces", "agreement": 0.9, "showing": "card"},
    ],
)
def test_the_keyless_proposers_parameters_reach_the_study(searched, tmp_path, parameters):
    def record(parameters):
        with searched.store.writing() as session:
            session.get_one(CandidateRow, (searched.run.run, scenario.WINNER)).parameters = parameters

    record(parameters)
    try:
        write_study(searched.store, searched.run.run, tmp_path / "s.db")
    finally:
        record(None)
    assert optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/s.db").best_params == parameters


def test_a_study_is_not_written_into_some_other_file(searched, tmp_path):
    (tmp_path / "notes.txt").write_text("mine " * 100)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    for path in (tmp_path / "notes.txt", tmp_path / "shop.db"):
        before = path.read_bytes()
        with pytest.raises(BadInput, match=path.name):
            write_study(searched.store, searched.run.run, path)
        assert path.read_bytes() == before


def test_an_unknown_candidate_lists_the_known(searched):
    with pytest.raises(BadInput, match=scenario.WINNER):
        build_export(searched.store, searched.run.run, "nobody")


SCHEMA = json.loads((DOCS / "strategy.schema.json").read_text())


def test_the_manual_names_every_field():
    page = (DOCS / "using.md").read_text()
    assert [name for name in SCHEMA["properties"] if f"`{name}`" not in page] == []


def test_real_files_fit_the_schema(searched):
    texts = [path.read_text() for path in stock_strategies().values()]
    texts += [example("using.md", "strategy file")]
    texts += [build_export(searched.store, searched.run.run, STARTED_FROM).files["strategy.json"]]
    for text in texts:
        jsonschema.validate(json.loads(text), SCHEMA)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"guidence": "x"}, "guidence: unknown key"),
        ({"max_turns": 0}, "max_turns"),
        ({"examples": [{"question": "q"}]}, r"examples\.0\.answer"),
        ({"format": 3, "later": 1}, "format 3.*upgrade"),
        ({"$schema": "strategy.schema.json", "opening": None}, None),
    ],
)
def test_the_schema_and_the_loader_agree(tmp_path, fields, named):
    (tmp_path / "strategy.json").write_text(json.dumps({"name": "x"} | fields))
    assert jsonschema.Draft202012Validator(SCHEMA).is_valid({"name": "x"} | fields) == (not named)
    if named:
        with pytest.raises(BadInput, match=named):
            load_strategy(tmp_path)
    else:
        assert load_strategy(tmp_path).name == "x"
