"""The TOML config.

`--config` takes a file or a profile. With neither, the profile is `gemini` if a Gemini key is set, else `openai` if an
OpenAI key is, else `local`. Only `[reasoner]` is required, and unknown keys are errors.

`extends = "gemini"`, above the first section, starts from a profile or from a file beside this one. Each key given
replaces the one there, and `generator = false` removes a section. A section that names another `model` loses the old
`price`. One that names another `provider` loses all the old model's keys, as do a `[proposer]` and a `[judge]` that
followed it. Drafts are dropped when the generator's model, size, quality or price changes.
"""

import os
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, cast, get_args

from pydantic import BaseModel, Field, SecretStr, ValidationError, field_validator, model_validator

from strategy_search.configs import profiles
from strategy_search.executors import backends, prices
from strategy_search.executors.calls import Model, Role
from strategy_search.executors.framing import Setup
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.executors.specialists import Specialists
from strategy_search.executors.toolkits.catalogue import with_installed
from strategy_search.executors.toolkits.own import read_toolkits
from strategy_search.kernel.errors import BadInput, explain
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.text_files import encoding_of
from strategy_search.proposers import ProposerKind
from strategy_search.tasks.task import TaskSettings

Section = TypeVar("Section", bound=Frozen)

MAX_FILE_BYTES = 2**20
MAX_HINTS, MAX_HINT_CHARACTERS = 20, 4000
_PROPOSER_OUTPUT_TOKENS = 16_000
_PICTURE_KEYS = ("provider", "model", "image_size", "quality", "price")


class Reasoner(Model):
    writes_code: bool | None = None
    """Whether it is offered the tools. Left out: all but `local` models are."""
    image_edge: int = Field(1536, ge=64, le=8192)
    """Pictures are scaled down to this for the model. Tools get them at full size."""


class Proposer(Model):
    kind: ProposerKind = "reflect"
    """`reflect`, `optuna` or `external`. For a `local` model that writes no code the default is `optuna`."""
    hints: tuple[Annotated[str, Field(max_length=MAX_HINT_CHARACTERS)], ...] = Field((), max_length=MAX_HINTS)
    """What the user knows or suspects about the task. Every brief holds them."""
    experiments: int = Field(3, ge=0, le=20)
    """How many times a round `reflect` may run openings and look at them before it submits."""


class SearchSettings(Frozen):
    rounds: int = Field(4, ge=1, le=100)
    """At most."""
    candidates: int = Field(5, ge=1, le=50)
    """In each round."""
    train: int = Field(50, ge=1)
    """The most train items that episodes are paid for."""
    dev: int = Field(50, ge=1)
    """The same for dev items."""
    test: int | Literal["auto"] = "auto"
    """A number of items to test in full, or "auto" for a test that stops once its verdict is in."""
    free_first: bool = True
    """Whether a race begins with the ideas that cost no model call, whatever the proposer."""
    learn: int = Field(2000, ge=0)
    """The most labelled items that a recipe may learn from, train included. 0 turns learning off."""
    selection: Literal["race", "paper"] = "race"
    """Or `paper`, the original paper's fixed schedule."""
    effort: float = Field(1, ge=0.1, le=5)
    """Multiplies the episodes of a race."""
    concurrency: int = Field(32, ge=1, le=4096)
    """Episodes in flight. It has no part in choosing them."""
    batch: bool = False
    """Whether waves wait for the providers' batch APIs, at half price."""
    max_episode_usd: Decimal = Field(Decimal("0.50"), gt=0)
    """An episode whose next call could pass this is ended, and counts as wrong."""
    max_item_usd: Decimal | None = Field(None, gt=0)
    """The most that the winner may cost an item, on average."""
    accuracy: float | None = Field(None, ge=0.5, lt=1)
    """Look for the recipe that accepts the most items with at least this share of them wholly right."""

    @property
    def most_test_items(self) -> int:
        """Showing an accuracy takes 3 / (1 - accuracy) accepted items, all right. Thrice that allows for errors."""
        return max(200, round(9 / (1 - (self.accuracy or 0)))) if self.test == "auto" else self.test

    @field_validator("test", mode="before")
    @classmethod
    def _auto_or_a_count(cls, value: object) -> object:
        if value != "auto" and not (type(value) is int and value >= 1):
            raise ValueError('should be "auto" or a number of items')
        return value


class Config(Frozen):
    reasoner: Reasoner
    other_reasoners: tuple[Reasoner, ...] = ()
    """Models that the recipe should help too, each with the keys of `[reasoner]`."""
    generator: Model | None = None
    """The image model. Without it there is no `generate_image`."""
    draft_generator: Model | None = None
    """A cheaper image model, with which a race screens candidates. It inherits from `[generator]`."""
    proposer: Proposer
    """It inherits the reasoner's keys, `api_key_env` too, unless it names another provider. `max_output_tokens` is
    16,000."""
    judge: Model
    """For the `judge` metric. It inherits as `[proposer]` does."""
    specialists: Specialists = Specialists()
    search: SearchSettings = SearchSettings()
    task: TaskSettings = TaskSettings()
    sandbox: SandboxSettings = SandboxSettings()
    toolkits: dict[str, str] = {}
    """Your own, as in `gauges = "gauges.py"`. The files are read once, so that a run keeps their text."""

    @model_validator(mode="before")
    @classmethod
    def _default_to_the_reasoner(cls, sections: Any) -> Any:
        if not isinstance(sections, dict) or not isinstance(reasoner := sections.get("reasoner"), dict):
            return sections
        # Five strategies and the thinking behind them take far more than one turn of an episode.
        turn = reasoner.get("max_output_tokens")
        room = max(turn if isinstance(turn, int) else 0, _PROPOSER_OUTPUT_TOKENS)
        proposer = sections.get("proposer", {})
        if isinstance(proposer, dict):
            proposer = _inherit({"max_output_tokens": room} | proposer, reasoner)
        if isinstance(proposer, dict) and proposer.get("provider") == "local" and not reasoner.get("writes_code"):
            proposer = {"kind": "optuna"} | proposer
        judge = _inherit(sections.get("judge", {}), reasoner)
        if isinstance(generator := sections.get("generator"), dict) and "draft_generator" in sections:
            sections = sections | {"draft_generator": _inherit(sections["draft_generator"], generator)}
        return sections | {"proposer": proposer, "judge": judge} | _others_spelt_out(sections)

    @field_validator("other_reasoners", mode="before")
    @classmethod
    def _a_list_of_sections(cls, value: object) -> object:
        if isinstance(value, dict):
            raise ValueError("write [[other_reasoners]] with two brackets, once above each model")
        return value

    @model_validator(mode="after")
    def _reasoners_differ(self) -> Self:
        setups = [self.setup(reasoner=number) for number in range(len(self.reasoners))]
        kinds = [(setup.reasoner.settings, setup.writes_code, setup.image_edge) for setup in setups]
        for number, kind in enumerate(kinds):
            if kind in kinds[:number]:
                raise ValueError(f"entry {number} of [[other_reasoners]] is the same as a reasoner before it")
        return self

    @model_validator(mode="after")
    def _a_draft_has_an_original(self) -> Self:
        if self.draft_generator and not self.generator:
            raise ValueError("[draft_generator] stands in for a [generator], and there is none")
        return self

    @property
    def draft(self) -> Model | None:
        """The draft generator, where a search would use it: the `paper` schedule does not."""
        return self.draft_generator if self.search.selection == "race" else None

    @property
    def reasoners(self) -> tuple[Reasoner, ...]:
        return (self.reasoner, *self.other_reasoners)

    def model(self, role: Literal["reasoner", "proposer"]) -> Model:
        """A section without the keys that are not its model's."""
        return _model_of(getattr(self, role))

    def models(self, *, proposing: bool = True, judging: bool = True) -> dict[Role, Model]:
        """The model that plays each role."""
        models: dict[Role, Model | None] = {
            "reasoner": self.model("reasoner"),
            "generator": self.generator,
            "proposer": self.model("proposer") if proposing and self.proposer.kind == "reflect" else None,
            "judge": self.judge if judging else None,
        }
        return {role: model for role, model in models.items() if model}

    def all_models(self, *, proposing: bool = True, judging: bool = True) -> dict[str, Model]:
        """Every model that a run will call: those of `models`, then `reasoner_2` and so on. See `role_of`."""
        others = {f"reasoner_{number}": _model_of(other) for number, other in enumerate(self.other_reasoners, 2)}
        others |= {"draft_generator": self.draft} if self.draft and proposing else {}
        return {str(role): model for role, model in self.models(proposing=proposing, judging=judging).items()} | others

    def setup(self, answer_kind: str = "", reasoner: int = 0) -> Setup:
        section = self.reasoners[reasoner]
        return Setup(
            reasoner=_model_of(section),
            generator=self.generator,
            specialists=self.specialists,
            writes_code=section.provider != "local" if section.writes_code is None else section.writes_code,
            image_edge=section.image_edge,
            max_episode_usd=self.search.max_episode_usd,
            answer_kind=answer_kind,
            own_toolkits=self.toolkits,
        )

    def with_options(self, proposer: str | None = None, hints: Iterable[str] = (), **options: object) -> Self:
        """The one place where a command's flags, a Python call's keywords or a submission are laid over a config.

        `proposer` is its kind, and `hints` add to its own. Each other option is a key of [task] or of [search].
        """
        of_search = {name: options.pop(name) for name in list(options) if name in SearchSettings.model_fields}
        steering = {"kind": proposer, "hints": tuple(dict.fromkeys([*self.proposer.hints, *hints]))}
        sections: dict[str, Any] = {"task": options, "search": of_search, "proposer": steering}
        config = self.model_copy(update={name: overruled(getattr(self, name), **sections[name]) for name in sections})
        if proposer and (model := config.models().get("proposer")):
            with _blamed_on("the choice of proposer"):
                backends.check(model, "proposer")
                prices.check(model, "proposer")
        return config

    def with_endpoints(self) -> Self:
        """Spell out addresses that come from the environment, so that a call's record says where it went."""
        sections = {str(role): getattr(self, role) for role in self.models() | {"proposer": None}}
        sections |= {"draft_generator": self.draft} if self.draft else {}
        placed = {role: model.model_copy(update=backends.placement(model)) for role, model in sections.items()}
        others = tuple(other.model_copy(update=backends.placement(other)) for other in self.other_reasoners)
        return self.model_copy(update=placed | {"other_reasoners": others})


def role_of(name: str) -> Role:
    """The role of a model by its name in `Config.all_models`."""
    return cast(Role, next(role for role in get_args(Role) if role in name.split("_")))


def _model_of(section: Model) -> Model:
    return Model(**section.model_dump(include=set(Model.model_fields)))


class _ReasonerAlone(BaseModel):
    """Checked first, or its mistakes would also be blamed on the sections that inherit from it."""

    reasoner: Reasoner


def default_profile() -> str:
    if os.environ.get("GEMINI_API_KEY") or os.environ.get("GOOGLE_API_KEY"):
        return "gemini"
    return "openai" if os.environ.get("OPENAI_API_KEY") else "local"


def load_config(name_or_path: str | Path | None = None) -> Config:
    """Read a shipped profile or a file, and check that its models can play their roles and have prices."""
    name = str(name_or_path or default_profile())
    with _blamed_on(name):
        sections = _read(name, Path())
        _ReasonerAlone.model_validate(sections)
        config = Config.model_validate(sections | {"toolkits": with_installed(sections.get("toolkits", {}))})
        _check_models(config, backends.check)
        config = config.with_endpoints()
        _check_models(config, prices.check)
        _check_draft_is_cheaper(config)
    return config


def _check_models(config: Config, check: Callable[[Model, Role], None]) -> None:
    for name, model in config.all_models().items():
        try:
            check(model, role_of(name))
        except BadInput as error:
            section = "[other_reasoners]" if name.startswith("reasoner_") else name
            raise BadInput(str(error).replace(f"[{role_of(name)}]", f"[{section}]")) from error


def _check_draft_is_cheaper(config: Config) -> None:
    if config.draft and config.generator:
        draft, real = (
            prices.estimate(model, "generator", input_tokens=60, output_tokens=0, pictures_in=1)
            for model in (config.draft, config.generator)
        )
        if config.draft.settings == config.generator.settings or (draft and draft >= real):
            raise BadInput(
                f"a picture from [draft_generator] (${draft:.4f}) is no cheaper than one from [generator] "
                f"(${real:.4f}): give it a cheaper model, size or quality, or leave it out"
            )


def task_settings(name_or_path: str | None) -> TaskSettings:
    """The [task] section alone, for commands that call no model."""
    if name_or_path is None:
        return TaskSettings()
    with _blamed_on(name_or_path):
        return TaskSettings.model_validate(_read(name_or_path, Path()).get("task", {}))


def overruled(section: Section, **options: object) -> Section:
    """Options win over a section of the config, unless they were not given: None, False or empty."""
    given = {name: value for name, value in options.items() if not (value is False or value in (None, "", (), [], {}))}
    try:
        return type(section)(**dict(section) | given)
    except ValidationError as error:
        raise BadInput(f"an option is not valid:\n{explain(error)}") from error


def api_keys(models: Iterable[Model]) -> dict[Model, SecretStr]:
    return {model: SecretStr(key) for model in models if (key := backends.api_key(model))}


def _read(name: str, folder: Path, extending: frozenset[Path] = frozenset()) -> dict[str, Any]:
    """A profile or a file, laid over the one that it extends. A relative path starts in `folder`."""
    path = profiles().get(name, folder / os.path.expanduser(name))  # noqa: PTH111 (Path's own raises for an unknown user)
    if not path.is_file():
        raise BadInput(f"it is neither a config file nor a profile ({', '.join(profiles())})")
    if path.resolve() in extending:
        raise BadInput("the configs extend each other in a circle")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB for a config")
    data = path.read_bytes()
    sections = tomllib.loads(data.decode(encoding_of(data)), parse_float=Decimal)
    if "toolkits" in sections:
        sections["toolkits"] = read_toolkits(sections["toolkits"], path.parent)
    if (base := sections.pop("extends", None)) is None:
        return sections
    if not isinstance(base, str):
        raise BadInput('`extends` should name one profile or file, as in extends = "gemini"')
    with _blamed_on(f"it extends {base}"):
        return _laid_over(_read(base, path.parent, extending | {path.resolve()}), sections)


def _laid_over(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = base | changes
    for name in base.keys() & changes.keys():
        if isinstance(old := base[name], dict) and isinstance(new := changes[name], dict):
            provider = old.get("provider") or _provider(base)
            if new.get("provider", provider) != provider:
                old = _without_model(old)
            elif new.get("model", old.get("model")) != old.get("model"):
                old = {key: value for key, value in old.items() if key != "price"}
            merged[name] = old | new
    if "draft_generator" not in changes and _picture_kind(merged) != _picture_kind(base):
        # It was a draft of other pictures.
        merged.pop("draft_generator", None)
    if _provider(merged) != _provider(base):
        # These took the old reasoner's provider, and their models mean nothing to the new one.
        for name in ("proposer", "judge"):
            if isinstance(old := base.get(name), dict) and "provider" not in old and isinstance(merged[name], dict):
                merged[name] = _without_model(old) | changes.get(name, {})
        if "other_reasoners" not in changes:
            merged |= _others_spelt_out(base)
    return {name: section for name, section in merged.items() if section is not False}


def _provider(sections: dict[str, Any]) -> object:
    return reasoner.get("provider") if isinstance(reasoner := sections.get("reasoner"), dict) else None


def _picture_kind(sections: dict[str, Any]) -> object:
    generator = sections.get("generator")
    return isinstance(generator, dict) and [generator.get(key) for key in _PICTURE_KEYS]


def _without_model(section: dict[str, Any]) -> dict[str, Any]:
    """Another provider must not get this one's key, address or options."""
    return {key: value for key, value in section.items() if key not in {*Model.model_fields, "writes_code", "kind"}}


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise BadInput(f"{name} is not a valid config:\n{explain(error)}") from error
    except (OSError, tomllib.TOMLDecodeError, BadInput) as error:
        raise BadInput(f"{name}: {error}") from error


def _others_spelt_out(sections: dict[str, Any]) -> dict[str, Any]:
    """Each other reasoner inherits as the judge does, and sees pictures at the first one's size unless it says."""
    first, others = sections.get("reasoner"), sections.get("other_reasoners")
    if not (isinstance(first, dict) and isinstance(others, list)) or not all(isinstance(one, dict) for one in others):
        return {}
    size = {"image_edge": first["image_edge"]} if "image_edge" in first else {}
    return {"other_reasoners": [size | _inherit(other, first) for other in others]}


def _inherit(section: Any, reasoner: dict[str, Any]) -> Any:
    """Another provider inherits nothing."""
    if not isinstance(section, dict) or section.get("provider", reasoner.get("provider")) != reasoner.get("provider"):
        return section
    inherited = {key: value for key, value in reasoner.items() if key in Model.model_fields}
    if section.get("model", reasoner.get("model")) != reasoner.get("model"):
        inherited.pop("deployment", None)
        # Another model has its own price. Where no table could know it, the reasoner's is the only one given.
        if not reasoner.get("base_url") or reasoner.get("provider") == "azure":
            inherited.pop("price", None)
    return inherited | section
