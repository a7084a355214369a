"""The profiles and stock strategies that ship with the package."""

from pathlib import Path

_FOLDER = Path(__file__).parent


def profiles() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.toml"))}


def stock_strategies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("strategies/*.json"))}
