"""Gemini on Vertex AI."""

import json

from google import genai
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import types
from google.oauth2 import credentials as user
from google.oauth2 import service_account

from strategy_search.executors.backends import google_cloud
from strategy_search.executors.backends.gemini import Gemini
from strategy_search.executors.calls import Fault, Reply, Request
from strategy_search.kernel.errors import BadInput

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class Vertex(Gemini):
    def connect(self, secret: str | None, options: types.HttpOptions) -> genai.Client:
        """The SDK is always given a key or credentials, since without them it would start Google's own search."""
        if not secret:
            raise BadInput(f"{self.model.model} on Vertex AI needs credentials. {google_cloud.WAYS_IN}")
        options.api_version = "v1beta1"
        project, location = google_cloud.project_of(self.model, secret), self.model.location or google_cloud.GLOBAL
        if google_cloud.kind_of(secret) != "API key":
            return genai.Client(
                enterprise=True,
                credentials=_credentials(secret),
                project=project,
                location=location,
                http_options=options,
            )
        if location == google_cloud.GLOBAL:
            return genai.Client(enterprise=True, api_key=secret, http_options=options)
        return genai.Client(enterprise=True, api_key=secret, project=project, location=location, http_options=options)

    async def exchange(self, request: Request) -> Reply:
        try:
            return await super().exchange(request)
        except GoogleAuthError as error:
            # A token is fetched before the call is sent.
            if isinstance(error, TransportError) or error.retryable:
                raise Fault("transient", f"cannot sign in ({self.quote(error)})", False) from None
            raise Fault("fatal", f"the sign-in was refused ({self.quote(error)}). {self.key_cure()}", False) from None

    def key_cure(self) -> str:
        return super().key_cure() if self.model.api_key_env else google_cloud.WAYS_IN


def _credentials(secret: str) -> Credentials:
    if google_cloud.kind_of(secret) == "access token":
        return user.Credentials(secret.removeprefix(google_cloud.TOKEN_PREFIX))
    fields = json.loads(secret)
    credentials: Credentials
    try:
        if fields.get("type") == "service_account":
            credentials = service_account.Credentials.from_service_account_info(fields, scopes=_SCOPES)
        else:
            credentials = user.Credentials.from_authorized_user_info(fields)
    except ValueError:
        # The library's words may quote the private key.
        raise BadInput(f"the Google credentials file is damaged or incomplete. {google_cloud.WAYS_IN}") from None
    return credentials
