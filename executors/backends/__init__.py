"""The table of providers. A back end's SDK is imported only when something connects to it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from ipaddress import ip_address
from pkgutil import resolve_name
from typing import Literal
from urllib.parse import urlsplit

from strategy_search.executors.backends import google_cloud, options
from strategy_search.executors.calls import Backend, Model, Role
from strategy_search.kernel.errors import BadInput


@dataclass(frozen=True)
class Provider:
    reasoner: str | None = None
    """`module:Class` in this package. It also plays the judge and the proposer."""
    generator: str | None = None
    specialist: str | None = None
    batches: str | None = None
    """`module:Class` in `batches`."""
    check_options: Callable[[Model, Role], None] | None = None
    own_keys: tuple[str, ...] = ()
    """Config keys that mean nothing to the providers that do not list them."""
    maker: Literal["google", "openai", "anthropic"] | None = None
    """Whose models it serves, which decides how their tokens are counted."""
    price_list: str | None = None
    """Its name in genai-prices."""
    url_variable: str | None = None
    """Set for providers that are reached over HTTP. Their classes take the key after the model."""
    default_url: str | None = None
    key_variables: tuple[str, ...] = ()
    extra: str | None = None
    """Set for models that run in this process: the package extra that they need."""
    needs_name: bool = True
    has_flex: bool = False

    def player(self, role: Role) -> str | None:
        return {"generator": self.generator, "specialist": self.specialist}.get(role, self.reasoner)


PROVIDERS = {
    "gemini": Provider(
        reasoner="gemini:Gemini",
        generator="gemini:Gemini",
        batches="gemini:GeminiBatches",
        check_options=options.check_gemini,
        own_keys=("media_resolution",),
        maker="google",
        price_list="google",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        default_url="https://generativelanguage.googleapis.com",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        has_flex=True,
    ),
    "openai": Provider(
        reasoner="openai_responses:Responses",
        generator="openai_images:Images",
        batches="openai:OpenAIBatches",
        check_options=options.check_openai,
        maker="openai",
        price_list="openai",
        url_variable="OPENAI_BASE_URL",
        default_url="https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        has_flex=True,
    ),
    "anthropic": Provider(
        reasoner="claude:Claude",
        batches="claude:ClaudeBatches",
        check_options=options.check_anthropic,
        own_keys=("workspace",),
        maker="anthropic",
        price_list="anthropic",
        url_variable="ANTHROPIC_BASE_URL",
        default_url="https://api.anthropic.com",
        key_variables=("ANTHROPIC_API_KEY",),
    ),
    "vertex": Provider(
        reasoner="vertex:Vertex",
        generator="vertex:Vertex",
        check_options=options.check_vertex,
        own_keys=("media_resolution", "project", "location"),
        maker="google",
        price_list="google",
        url_variable="GOOGLE_VERTEX_BASE_URL",
    ),
    "azure": Provider(
        reasoner="openai_responses:Responses",
        generator="openai_images:Images",
        check_options=options.check_openai,
        own_keys=("deployment",),
        maker="openai",
        price_list="azure",
        url_variable="AZURE_OPENAI_ENDPOINT",
        key_variables=("AZURE_OPENAI_API_KEY",),
    ),
    "openai-compatible": Provider(
        reasoner="openai_chat:Chat",
        generator="openai_images:CompatibleImages",
        check_options=options.check_compatible,
        url_variable="OPENAI_BASE_URL",
        has_flex=True,
    ),
    "local": Provider(reasoner="local:LocalReasoner", extra="local"),
    "diffusers": Provider(generator="diffusion:Diffusion", check_options=options.check_diffusers, extra="diffusers"),
    "specialist": Provider(specialist="specialist:Specialist", extra="local"),
    "noop": Provider(generator="noop:Noop", needs_name=False),
}

_PLACE_VARIABLES = {
    "project": "GOOGLE_CLOUD_PROJECT",
    "location": "GOOGLE_CLOUD_LOCATION",
    "workspace": "ANTHROPIC_WORKSPACE_ID",
}
_EXTRA_MODULES = {"local": ("torch", "transformers"), "diffusers": ("torch", "transformers", "diffusers", "accelerate")}


def check(model: Model, role: Role) -> None:
    """Raise `BadInput` unless this model section can play the role. Needs no key and calls nothing."""
    able = [name for name, provider in PROVIDERS.items() if provider.player(role)]
    if model.provider not in able:
        raise BadInput(f"[{role}] provider = {model.provider!r} cannot be a {role}: choose from {', '.join(able)}")
    provider = PROVIDERS[model.provider]
    if provider.needs_name and not model.model.strip():
        raise BadInput(f'[{role}] needs the name of a model: add model = "..."')
    for name, other in PROVIDERS.items():
        if foreign := [key for key in other.own_keys if getattr(model, key) and key not in provider.own_keys]:
            raise BadInput(f"[{role}] {foreign[0]} is a setting of {name}, and not of {model.provider}: remove it")
    if provider.url_variable:
        # Each Azure account has its own address, which is asked for with the key so that a dry run needs neither.
        if address(model) or model.provider != "azure":
            _check_url(address(model), role)
    elif model.base_url:
        raise BadInput(f"[{role}] provider = {model.provider!r} calls no server: remove base_url")
    if model.service_tier and not provider.has_flex:
        raise BadInput(f"[{role}] flex is not offered with provider = {model.provider!r}: remove service_tier")
    if provider.extra and (missing := [name for name in _EXTRA_MODULES[provider.extra] if not find_spec(name)]):
        raise BadInput(
            f"[{role}] provider = {model.provider!r} needs {' and '.join(missing)}. "
            f"In a checkout of strategy-search, run: pip install '.[{provider.extra}]'"
        )
    if provider.check_options:
        provider.check_options(model, role)


def api_key(model: Model) -> str | None:
    """The key from the environment, or None for a provider that needs none."""
    provider = _provider(model)
    if model.provider == "vertex":
        return google_cloud.find_secret(model, _key_in)
    variables = (model.api_key_env,) if model.api_key_env else provider.key_variables
    if not provider.url_variable or not variables:
        return None
    if not address(model):
        raise BadInput(f"{model.model} needs the address of its server: set {provider.url_variable}, or base_url")
    if key := next(filter(None, map(_key_in, variables)), None):
        return key
    raise BadInput(f"{model.model} needs an API key: set the environment variable {' or '.join(sorted(variables))}")


def endpoint(model: Model) -> str | None:
    """The base URL that the user chose, in the config or through the SDK's own variable."""
    variable = _provider(model).url_variable
    return model.base_url or (variable and os.environ.get(variable, "").strip()) or None


def placement(model: Model) -> dict[str, str | None]:
    """The keys that say where calls go, filled in from the environment, which a worker elsewhere does not share."""
    keys = {"base_url": endpoint(model)}
    for key in _PLACE_VARIABLES.keys() & _provider(model).own_keys:
        keys[key] = getattr(model, key) or _placed_by(key, _PLACE_VARIABLES[key])
    return keys


def address(model: Model) -> str:
    """Where calls go, or "" if nowhere."""
    url = endpoint(model) or _provider(model).default_url or ""
    if model.provider == "vertex":
        return url or google_cloud.url(model)
    if model.provider == "azure" and url and not url.rstrip("/").endswith("/v1"):
        # Azure's portal shows a resource's address without the path of its API.
        return url.rstrip("/").removesuffix("/openai") + "/openai/v1"
    return url


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_resident(model: Model) -> bool:
    """Whether the model's weights live in the process that calls it."""
    return _provider(model).extra is not None


def batch_api(model: Model) -> str | None:
    return _provider(model).batches


def maker(model: Model) -> str | None:
    return _provider(model).maker


def price_list(model: Model) -> str | None:
    return _provider(model).price_list


def connect(model: Model, role: Role, api_key: str | None) -> Backend:
    check(model, role)
    provider = _provider(model)
    build: Callable[..., Backend] = resolve_name(f"{__name__}.{provider.player(role)}")
    return build(model, api_key) if provider.url_variable else build(model)


def _provider(model: Model) -> Provider:
    if model.provider not in PROVIDERS:
        raise BadInput(f"unknown provider {model.provider!r}: choose from {', '.join(PROVIDERS)}")
    return PROVIDERS[model.provider]


def _key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    # An HTTP library's complaint about a header would quote it.
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"{variable} holds characters that no API key has: copy the key again")
    return key


def _placed_by(key: str, variable: str) -> str | None:
    value = os.environ.get(variable, "").strip() or None
    try:
        Model.model_validate({"provider": "vertex", key: value})
    except ValueError:
        raise BadInput(f"{variable} = {value!r} is not the id of a {key}") from None
    return value


def _check_url(url: str, role: Role) -> None:
    """No message quotes the URL, which may hold a secret."""
    example = 'base_url = "http://127.0.0.1:8000/v1"'
    if not url:
        raise BadInput(f"[{role}] needs the address of its server, such as {example}")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        raise BadInput(f"[{role}] base_url is not an http or https address like {example}")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise BadInput(
            f"[{role}] base_url is stored and exported, so it cannot hold credentials or a query: "
            'put the key in an environment variable and name that with api_key_env = "..."'
        )
