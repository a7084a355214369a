"""Fetches in-process models' weights up front, where the user can see the progress."""

from collections.abc import Iterable
from pathlib import Path

from strategy_search.executors.calls import Model
from strategy_search.kernel.errors import RunStopped

# Repositories often hold several other copies of their weights, for other runtimes.
_NEEDED = ["*.json", "*.jinja", "*.model", "*.safetensors", "*.txt"]


def fetch_weights(models: Iterable[Model]) -> None:
    for name in {model.model for model in models if model.provider == "local" and not Path(model.model).is_dir()}:
        from huggingface_hub import snapshot_download, try_to_load_from_cache

        try:
            if not any(
                try_to_load_from_cache(name, file) for file in ("model.safetensors", "model.safetensors.index.json")
            ):
                snapshot_download(name, allow_patterns=_NEEDED)
        except Exception as error:  # The hub's client passes on the errors of its HTTP library.
            cause = str(error).strip().partition("\n")[0]
            raise RunStopped(f"{name} cannot be fetched from the Hugging Face hub; check its name. {cause}") from error
