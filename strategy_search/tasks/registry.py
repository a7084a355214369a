"""The named tasks. A new one is a module and an entry here."""

from strategy_search.tasks.named import Named, TaskInfo

GENERATED = "generated"
GENERATED_ITEMS = 300


def _generated(name: str, metric: str, about: str) -> Named:
    info = TaskInfo(
        name=name, source=GENERATED, licence="none needed", metric=metric, size=GENERATED_ITEMS, about=about
    )
    return Named(info, f"generated.{name.replace('-', '_')}")


NAMED = {
    named.info.name: named for named in (_generated("circled-letter", "exact", "Which letter of a word is circled"),)
}
