from decimal import Decimal

import pytest

from strategy_search.config import default_profile, load_config
from strategy_search.kernel.errors import BadInput

OWN_SERVER = """
# Größe: a comment that is not ASCII
[reasoner]
provider = "openai-compatible"
model = "mine"
base_url = "https://models.example/v1"
api_key_env = "MY_KEY"
price = { input = 0.1, output = 0.3 }
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "config.toml")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_reads_the_same_however_it_was_saved(load, encoding):
    config = load(OWN_SERVER.replace("\n", "\r\n"), encoding)
    assert config == load(OWN_SERVER)
    assert config.reasoner.price.input == Decimal("0.1")


def test_utf8_in_a_short_config_is_not_taken_for_another_code_page(load):
    question = "\uff47\uff45\uff4d\uff49\uff4e\uff49"
    assert load(f'extends = "gemini"\n[task]\nquestion = "{question}"').task.question == question


def test_other_roles_default_to_the_reasoner_unless_they_name_another_provider(load):
    config = load(OWN_SERVER + '[judge]\nprovider = "gemini"\nmodel = "gemini-4-hydrogen"')
    assert (config.proposer.model, config.proposer.api_key_env, config.generator) == ("mine", "MY_KEY", None)
    assert (config.judge.api_key_env, config.judge.price, config.proposer.kind) == (None, None, "reflect")
    assert load('[reasoner]\nprovider = "local"\nmodel = "small"').proposer.kind == "optuna"


def test_a_config_extends_a_profile_or_a_file(load, tmp_path):
    profile = load_config("gemini")
    changed = load('extends = "gemini"\n[reasoner]\neffort = "high"')
    assert changed.reasoner == profile.reasoner.model_copy(update={"effort": "high"})
    assert (changed.generator, changed.proposer) == (profile.generator, profile.proposer)
    (tmp_path / "base.toml").write_text('extends = "gemini"\ngenerator = false\n[search]\nrounds = 8')
    chained = load('extends = "base.toml"\n[search]\ntrain = 9')
    assert (chained.generator, chained.search.rounds, chained.search.train) == (None, 8, 9)


def test_another_provider_keeps_nothing_of_the_extended_model(load):
    config = load('extends = "gemini"' + OWN_SERVER)
    assert (config.reasoner, config.proposer) == (load(OWN_SERVER).reasoner, load(OWN_SERVER).proposer)
    assert config.generator.provider == "gemini"


@pytest.mark.parametrize(
    ("base", "cause"), [('"config.toml"', "circle"), ('"gemni"', "extends gemni: it is neither"), ("[]", "should name")]
)
def test_what_cannot_be_extended(load, base, cause):
    with pytest.raises(BadInput, match=cause):
        load(f"extends = {base}")


def test_another_listed_model_is_not_charged_at_the_reasoners_price(load):
    reasoner = '[reasoner]\nprovider = "openai"\nmodel = "gpt-6.1-terra"\nprice = { input = 0, output = 0 }\n'
    assert load(reasoner + '[proposer]\nmodel = "gpt-6.2-sol"').proposer.price is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (OWN_SERVER + "[search]\nround = 3", "search.round: unknown key"),
        (OWN_SERVER + "[serach]", "serach: unknown key"),
        (OWN_SERVER + '[search]\ntest = "all"', 'search.test: should be "auto" or a number'),
        (OWN_SERVER + "[search]\nconcurrency = 0", "search.concurrency"),
        (OWN_SERVER + "[search", "config.toml: Expected"),
        (OWN_SERVER.replace("price =", "#"), "price = { input"),
        ("", "reasoner: Field required"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(BadInput, match=cause):
        load(text)


@pytest.mark.parametrize("text", [OWN_SERVER + "max_output_tokens = -1", OWN_SERVER.replace("provider", "#"), ""])
def test_a_mistake_in_the_reasoner_is_not_blamed_on_the_sections_that_inherit_it(load, text):
    with pytest.raises(BadInput) as refusal:
        load(text)
    assert [line.split()[0][:8] for line in str(refusal.value).splitlines()[1:]] == ["reasoner"]


def test_a_key_pasted_into_the_config_is_not_repeated(load):
    with pytest.raises(BadInput, match=r"api_key_env: .* never the key") as refusal:
        load(OWN_SERVER.replace("MY_KEY", "sk-secret-123"))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "profile"),
    [([], "local"), (["OPENAI"], "openai"), (["OPENAI", "GEMINI"], "gemini"), (["GOOGLE"], "gemini")],
)
def test_the_default_profile_follows_the_keys(monkeypatch, keys, profile):
    for name in ("OPENAI", "GEMINI", "GOOGLE"):
        monkeypatch.setenv(f"{name}_API_KEY", "x" if name in keys else "")
    assert default_profile() == profile
