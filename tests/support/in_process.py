"""Keeps a test's work in the test's own process: starting Ray, a fork server or the command takes seconds."""

import io
import os
import subprocess
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout

import pytest

from strategy_search import cli
from strategy_search.cli import output
from strategy_search.executors.sandbox.launcher import Launcher
from strategy_search.running.driver import DriverOptions
from tests.support.without_ray import NEVER


class SharedLauncher(Launcher):
    """One fork server for all runs. Each session is still a confined process of its own."""

    async def close(self):
        pass


def stay_in_process(patch, launcher):
    patch.setattr(DriverOptions, "on_ray", NEVER)
    patch.setattr("strategy_search.executors.sandbox.sandboxes.Launcher", lambda: launcher)
    patch.setattr("strategy_search.executors.gateway.FIRST_RETRY_SECONDS", 0.001)
    patch.setattr("strategy_search.running.runner.RETRY_SECONDS", (0.01, 0.01))
    patch.setattr("strategy_search.executors.backends.rejections._CROWDED_SECONDS", 0.01)
    patch.setattr("strategy_search.service.jobs._POLL_SECONDS", 0.1)
    patch.setattr("strategy_search.budget.jobs.FIRST_POLL_SECONDS", 0.05)
    patch.setattr("tests.support.scenario.Cli.run", run_command_here)


def run_command_here(command, arguments):
    """What a process that ran the command would show, with `command`'s folder and environment."""
    stdout, stderr, code = io.StringIO(), io.StringIO(), 0
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(stdout), redirect_stderr(stderr):
        patch.chdir(command.folder)
        for name in os.environ.keys() - command.env.keys():
            patch.delenv(name)
        for name, value in command.env.items():
            patch.setenv(name, value)
        patch.setattr(sys, "argv", ["strategy-search", *arguments])
        patch.setattr(sys, "stdin", io.StringIO())
        patch.setattr(output, "has_printed_json", False)
        try:
            cli.main()
        except SystemExit as ending:
            code = ending.code or 0
        except Exception:
            traceback.print_exc()
            code = 1
    return subprocess.CompletedProcess(arguments, code, stdout.getvalue(), stderr.getvalue())
