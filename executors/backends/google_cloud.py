"""Where Vertex AI is, and what to sign in with.

Google's own search for credentials ends by asking the machine's metadata address, so it is never run. The driver
reads what the user has set, here, and hands it to the back end as one string.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from strategy_search.executors.calls import Model
from strategy_search.kernel.errors import BadInput

GLOBAL = "global"
TOKEN_PREFIX = "Bearer "
TOKEN_VARIABLE, FILE_VARIABLE, KEY_VARIABLE = (
    "GOOGLE_OAUTH_ACCESS_TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_API_KEY",
)
WAYS_IN = (
    "Run `gcloud auth application-default login`, or put a service account's file in "
    f"{FILE_VARIABLE}, a fresh access token in {TOKEN_VARIABLE} or a Vertex API key in {KEY_VARIABLE}"
)

# The other types fetch their token from wherever the file says, which is often a metadata address.
_FILE_TYPES = ("service_account", "authorized_user")
_SET_PROJECT = 'set GOOGLE_CLOUD_PROJECT, or add project = "..." to the config'


def url(model: Model) -> str:
    location = model.location or GLOBAL
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return (
        "https://aiplatform.googleapis.com" if location == GLOBAL else f"https://{location}-aiplatform.googleapis.com"
    )


def kind_of(secret: str) -> Literal["credentials file", "access token", "API key"]:
    if secret.startswith("{"):
        return "credentials file"
    return "access token" if secret.startswith((TOKEN_PREFIX, "ya29.")) else "API key"


def project_of(model: Model, secret: str) -> str | None:
    return model.project or (json.loads(secret).get("project_id") if kind_of(secret) == "credentials file" else None)


def find_secret(model: Model, read: Callable[[str], str]) -> str:
    """`read` gives the value of an environment variable, or ""."""
    secret = read(model.api_key_env) if model.api_key_env else _usual_secret(model, read)
    if not secret:
        cure = f"Set the environment variable {model.api_key_env}" if model.api_key_env else WAYS_IN
        raise BadInput(f"{model.model} on Vertex AI needs credentials. {cure}")
    if model.api_key_env and kind_of(secret) == "credentials file":
        raise BadInput(f"{model.api_key_env} should hold a key or a token. Give a credentials file in {FILE_VARIABLE}")
    if not project_of(model, secret):
        if (kind := kind_of(secret)) != "API key":
            raise BadInput(f"{model.model} on Vertex AI needs a project to go with its {kind}: {_SET_PROJECT}")
        if model.location not in (None, GLOBAL):
            raise BadInput(f"{model.model} on Vertex AI needs a project to go with its location: {_SET_PROJECT}")
    return secret


def _usual_secret(model: Model, read: Callable[[str], str]) -> str:
    if token := read(TOKEN_VARIABLE):
        return TOKEN_PREFIX + token
    if path := os.environ.get(FILE_VARIABLE):
        return _credentials_in(Path(path))
    key = read(KEY_VARIABLE)
    login = Path(
        os.environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config/gcloud", "application_default_credentials.json"
    )
    # As in Google's SDK, naming a project puts the login ahead of a key, which may be meant for the Gemini API.
    return _credentials_in(login) if (model.project or not key) and login.is_file() else key


def _credentials_in(path: Path) -> str:
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not JSON"
        raise BadInput(
            f"Google credentials cannot be read from the file that {FILE_VARIABLE} or gcloud gives: {cause}"
        ) from None
    if not isinstance(fields, dict) or fields.get("type") not in _FILE_TYPES:
        raise BadInput(
            f"{path} holds neither a service account's key nor a user's login. For any other kind of credentials, "
            f"run: export {TOKEN_VARIABLE}=$(gcloud auth application-default print-access-token)"
        )
    return json.dumps(fields)
