"""How counts read, in the terminal and on pages."""


def counted(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {plural(number, one, many)}"


def plural(number: int, one: str, many: str | None = None) -> str:
    return one if number == 1 else many or f"{one}s"
