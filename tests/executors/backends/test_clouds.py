"""What is particular to Vertex AI and Azure: addresses, credentials and deployments."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from strategy_search.config import load_config
from strategy_search.executors import backends, prices
from strategy_search.executors.calls import Fault, Model
from strategy_search.kernel.errors import BadInput
from tests.support.provider import KEY, Provider
from tests.support.provider_client import request_to, send

MODEL_PATH = "publishers/google/models/gemini-4-hydrogen:generateContent"
VERTEX = Model(provider="vertex", model="gemini-4-hydrogen")


@pytest.fixture(autouse=True)
def provider(monkeypatch, tmp_path):
    """With no credentials in sight, and a failure in place of Google's search for them."""
    monkeypatch.setattr("google.auth.default", lambda *_, **__: pytest.fail("the SDK searched for credentials"))
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Provider() as running:
        for name in (*running.env, "GOOGLE_APPLICATION_CREDENTIALS"):
            monkeypatch.delenv(name, raising=False)
        yield running


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


@pytest.fixture
def service_account(provider, private_key, tmp_path, monkeypatch):
    def write(**changes):
        fields = {"type": "service_account", "project_id": "ours", "client_email": "search@ours.example"}
        fields |= {"private_key": private_key, "token_uri": f"{provider.url}/token"} | changes
        (path := tmp_path / "account.json").write_text(json.dumps(fields, indent=2))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))

    return write


def call_vertex(provider, **settings):
    model = Model(**provider.section("vertex", **settings))
    request = request_to(model.model_dump() | backends.placement(model))
    reply = send(request, backends.api_key(request.model))
    assert prices.cost(request, reply.usage, 0) == provider.calls[-1].billed
    return provider.calls[-1]


@pytest.mark.parametrize(
    ("variable", "location", "prefix", "header"),
    [
        ("GOOGLE_API_KEY", "", "", "x-goog-api-key"),
        ("GOOGLE_API_KEY", "eu", "projects/ours/locations/eu/", "x-goog-api-key"),
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "", "projects/ours/locations/global/", "authorization"),
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "us-east5", "projects/ours/locations/us-east5/", "authorization"),
    ],
)
def test_vertex_takes_a_key_or_a_token(provider, monkeypatch, variable, location, prefix, header):
    given = {
        variable: KEY,
        "GEMINI_API_KEY": "other",
        "GOOGLE_CLOUD_PROJECT": "ours",
        "GOOGLE_CLOUD_LOCATION": location,
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    call = call_vertex(provider)
    assert call.path == f"/v1beta1/{prefix}{MODEL_PATH}"
    assert call.headers.keys() & {"x-goog-api-key", "authorization"} == {header}


def test_a_service_account_signs_in_and_brings_its_project(provider, service_account):
    service_account()
    assert call_vertex(provider).path == f"/v1beta1/projects/ours/locations/global/{MODEL_PATH}"


def test_a_refused_sign_in_is_fatal_and_free(provider, service_account):
    service_account(client_email="deleted@ours.example")
    with pytest.raises(Fault, match=r"Account not found.*gcloud auth") as caught:
        call_vertex(provider)
    assert (caught.value.kind, caught.value.billed, provider.calls) == ("fatal", False, [])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"type": "external_account"}, "print-access-token"),
        ({"private_key": "hunter2"}, "damaged"),
        ({"project_id": None}, "GOOGLE_CLOUD_PROJECT"),
    ],
)
def test_a_credentials_file_that_cannot_work_says_why(provider, service_account, changes, cause):
    service_account(**changes)
    with pytest.raises(BadInput, match=cause) as caught:
        call_vertex(provider)
    assert "hunter2" not in str(caught.value)


def test_gclouds_login_outranks_a_key_once_a_project_is_named(tmp_path, monkeypatch):
    login = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    (tmp_path / "application_default_credentials.json").write_text(json.dumps(login))
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    assert backends.api_key(VERTEX) == KEY
    assert json.loads(backends.api_key(VERTEX.model_copy(update={"project": "ours"}))) == login


def test_vertex_without_credentials_asks_for_them_and_searches_nowhere(provider):
    model = Model(**provider.section("vertex", project="ours"))
    with pytest.raises(BadInput, match="GOOGLE_APPLICATION_CREDENTIALS"):
        backends.api_key(model)
    with pytest.raises(BadInput, match="needs credentials"):
        backends.connect(model, "reasoner", None)


@pytest.mark.parametrize(
    ("location", "host"),
    [(None, "aiplatform"), ("eu", "aiplatform.eu.rep"), ("europe-west4", "europe-west4-aiplatform")],
)
def test_a_location_has_its_own_host(location, host):
    assert backends.address(VERTEX.model_copy(update={"location": location})) == f"https://{host}.googleapis.com"


def test_a_location_from_the_environment_is_checked_and_stored_but_not_exported(monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "ours")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "eu")
    models = load_config("vertex").models().values()
    assert {(model.project, model.location) for model in models} == {("ours", "eu")}
    assert "ours" not in str([model.settings for model in models])
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "elsewhere.example/")
    with pytest.raises(BadInput, match="GOOGLE_CLOUD_LOCATION"):
        load_config("vertex")


@pytest.mark.parametrize("path", ["", "/", "/openai", "/openai/v1/"])
def test_azure_is_called_by_deployment_and_learns_nothing_of_the_openai_account(provider, monkeypatch, path):
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    send(request_to(provider.section("azure", base_url=provider.url + path)))
    [call] = provider.calls
    assert (call.path, call.body["model"]) == ("/openai/v1/responses", "our-reasoner")
    assert "private" not in str(call.headers)


def test_azure_asks_for_its_address_before_its_key_can_go_anywhere(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    with pytest.raises(BadInput, match="AZURE_OPENAI_ENDPOINT"):
        backends.api_key(load_config("azure").model("reasoner"))


def test_another_model_does_not_inherit_the_reasoners_deployment(provider, tmp_path):
    config = load_config(provider.write_config(tmp_path / "config.toml", "azure", proposer={"model": "gpt-6.2-sol"}))
    assert (config.judge.served_as, config.proposer.served_as) == ("our-reasoner", "gpt-6.2-sol")
