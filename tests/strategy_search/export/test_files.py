from pathlib import Path

import pytest

from strategy_search.export import check_destination, write_files
from strategy_search.kernel.errors import BadInput

FIRST = {"strategy.json": b"one", "images/a.png": b"a", "skills/old/SKILL.md": b"old"}
SECOND = {"strategy.json": b"two", "images/b.png": b"b"}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".export.json")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_replacing_an_export_keeps_the_users_files_and_drops_its_own(tmp_path, monkeypatch):
    mine = {"notes.txt": b"mine", "images/cat.png": b"cat", "skills/other/SKILL.md": b"other"}
    for name, content in mine.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    write_files(FIRST, Path(), "r1")
    assert contents(tmp_path) == mine | FIRST
    write_files(SECOND, Path(), "r2", force=True)
    assert contents(tmp_path) == mine | SECOND
    assert not (tmp_path / "skills/old").exists()


def test_another_runs_export_is_refused_before_a_search_and_at_its_end(tmp_path):
    write_files(FIRST, tmp_path / "out", "r1")
    check_destination(tmp_path / "out", "r1")
    check_destination(tmp_path / "out", None, force=True)
    with pytest.raises(BadInput, match=r"run r1.*--force"):
        check_destination(tmp_path / "out", None)
    with pytest.raises(BadInput, match="run r1"):
        write_files(SECOND, tmp_path / "out", "r2")
    assert contents(tmp_path / "out") == FIRST


def test_a_file_of_the_users_is_not_written_over(tmp_path):
    (tmp_path / "prompt.md").write_text("mine")
    with pytest.raises(BadInput, match=r"prompt\.md is already there"):
        check_destination(tmp_path, None)


def test_an_edited_file_is_neither_replaced_unasked_nor_ever_deleted(tmp_path):
    write_files(FIRST, tmp_path, "r1")
    for name in ("strategy.json", "skills/old/SKILL.md"):
        (tmp_path / name).write_bytes(b"edited")
    with pytest.raises(BadInput, match="edited"):
        write_files(SECOND, tmp_path, "r1")
    write_files(SECOND, tmp_path, "r1", force=True)
    assert contents(tmp_path) == SECOND | {"skills/old/SKILL.md": b"edited"}


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "a\\..\\x", "", "a//b", "a\0"])
def test_no_name_leads_out_of_the_folder(tmp_path, name):
    with pytest.raises(BadInput, match="cannot hold"):
        write_files({name: b""}, tmp_path / "out", "r1")


def test_checking_leaves_nothing_and_refuses_a_file(tmp_path):
    check_destination(tmp_path / "new" / "deep", None)
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    for out in (tmp_path / "file", tmp_path / "file" / "below"):
        with pytest.raises(BadInput, match="not a folder"):
            check_destination(out, None, force=True)


@pytest.mark.parametrize("step", ["write_bytes", "replace"])
def test_a_failure_halfway_keeps_the_old_strategy_and_can_be_tried_again(tmp_path, monkeypatch, step):
    write_files(FIRST, tmp_path, "r1")
    real = getattr(Path, step)

    def failing(path, argument):
        if path.name == "strategy.json":
            raise OSError(28, "No space left on device")
        return real(path, argument)

    with monkeypatch.context() as patch, pytest.raises(BadInput, match="No space"):
        patch.setattr(Path, step, failing)
        write_files(SECOND, tmp_path, "r1")
    assert FIRST.items() <= contents(tmp_path).items()
    write_files(SECOND, tmp_path, "r1")
    assert contents(tmp_path) == SECOND
