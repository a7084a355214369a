"""The command, for a test that needs a process to kill but not the seconds that Ray takes to start."""

from strategy_search import cli
from strategy_search.running.driver import DriverOptions

NEVER = property(lambda driving: False, lambda driving, wanted: None)

if __name__ == "__main__":
    DriverOptions.on_ray = NEVER
    cli.main()
