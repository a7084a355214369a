import pytest

from tests.support.crashes import kill_in_batch_step, survivors
from tests.support.provider import Provider
from tests.support.scenario import Cli, respond, write_items

pytestmark = pytest.mark.slow


def test_a_job_that_was_made_as_the_process_died_is_found_and_waited_for(tmp_path):
    with Provider(respond) as provider:
        provider.batches.is_ready = lambda job: False
        cli, config = Cli(tmp_path, provider.env), provider.write_config(tmp_path / "c.toml", search={"batch": True})
        items = ["--task", write_items(tmp_path / "items"), "--split", "all", "--items", 6]
        options = ["--strategy", "no-tools", "--config", config, "--budget", 1, "--detach"]
        process = cli.start("eval", *items, *options, on_ray=False)
        survivors(kill_in_batch_step(process, provider, "create"), seconds=0)
        (killed,) = cli.json("runs")
        assert [(job["state"], job["calls"]) for job in killed["batches"]] == [("submitting", 6)]

        parked = cli.json("resume", killed["run"], "--detach", code=3)
        assert (parked["status"], parked["stop_reason"]) == ("stopped", "awaiting_batch")
        assert ([job["id"] for job in parked["batches"]], len(provider.batches.jobs)) == (["batches/job0"], 1)

        cancelled = cli.json("cancel", killed["run"])
        assert (cancelled["status"], cancelled["batches"]) == ("cancelled", [])
        assert cancelled["spent_usd"] == killed["reserved_usd"] > provider.spent
