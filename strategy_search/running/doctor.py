"""Checks, one by one, all that a search depends on."""

import asyncio
import secrets
import shutil
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from textwrap import shorten
from urllib.parse import urlsplit

from PIL import Image

from strategy_search.budget.ledger import MIN_FREE_BYTES
from strategy_search.budget.money import usd
from strategy_search.config import Config, default_profile, load_config, role_of
from strategy_search.executors import backends, prices
from strategy_search.executors.backends import google_cloud
from strategy_search.executors.calls import Message, Model, Reply, Request, Role
from strategy_search.executors.cluster import ray_running
from strategy_search.executors.conversation import Conversation
from strategy_search.executors.framing import pin
from strategy_search.executors.gateway import CallFailed
from strategy_search.executors.sandbox.launcher import SandboxUnavailable
from strategy_search.executors.sandbox.sandboxes import Sandboxes
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.running.in_process import open_account
from strategy_search.storage.store import Store

LIVE_BUDGET_USD = Decimal(2)
"""Caps `--live` when no budget is given. The calls cost cents, but each must reserve its bound."""


class Check(Frozen):
    name: str
    ok: bool
    detail: str


def examine(config_name: str | None, *, live: bool, budget: Decimal | None, ray_address: str | None) -> Iterator[Check]:
    name = config_name or default_profile()
    yield (readable := _check("config", partial(_config, name)))
    config = load_config(name) if readable.ok else None
    for part, model in config.all_models().items() if config else ():
        yield _check(part, partial(_model, role_of(part), model))
    yield _check("sandbox", lambda: asyncio.run(_sandbox(config.sandbox if config else SandboxSettings())))
    yield _check("ray", partial(_ray, ray_address))
    yield (disk := _check("disk", _disk))
    if live and config and disk.ok:
        yield from asyncio.run(_live_calls(config, LIVE_BUDGET_USD if budget is None else budget))


def _check(name: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(name=name, ok=True, detail=probe())
    except (BadInput, RunStopped, SandboxUnavailable) as error:
        return Check(name=name, ok=False, detail=str(error))


def _config(name: str) -> str:
    load_config(name)
    return f"{name} is valid, and every model in it has a price"


def _model(role: Role, model: Model) -> str:
    key = _access(model, backends.api_key(model))
    typical = prices.estimate(model, role, input_tokens=1500, output_tokens=1000, pictures_in=1)
    return f"{model.model or model.provider} ({model.provider}), {key}, {usd(typical)} for a typical call"


def _access(model: Model, secret: str | None) -> str:
    if secret is None:
        return "needs no key"
    if model.provider == "vertex":
        project = google_cloud.project_of(model, secret) or "the key's project"
        return f"in {project} at {model.location or google_cloud.GLOBAL}, its {google_cloud.kind_of(secret)} is set"
    if model.provider == "azure":
        return f"deployed as {model.served_as} at {urlsplit(backends.address(model)).netloc}, its key is set"
    return "its key is set"


async def _sandbox(settings: SandboxSettings) -> str:
    sandboxes = Sandboxes(settings)
    try:
        await sandboxes.self_test()
    finally:
        await sandboxes.close()
    return "runs code WITHOUT confinement, as the config asks" if settings.unconfined else "passed its self-test"


def _ray(address: str | None) -> str:
    with ray_running(address):
        import ray

        ray.get(ray.remote(num_cpus=0)(lambda: None).remote())
        return f"ran a task on {f'the cluster at {address}' if address else 'an embedded Ray'}"


def _disk() -> str:
    home = Store().home
    if (free := shutil.disk_usage(home).free) < MIN_FREE_BYTES:
        raise RunStopped(f"the disk that holds {home} is full")
    return f"{home} has {free / 2**30:.1f} GiB free"


async def _live_calls(config: Config, budget: Decimal) -> list[Check]:
    checks = []
    async with open_account(Store(), "doctor", config.sandbox, budget) as account:
        for part, model in config.all_models().items():
            # A fresh sample number, or an earlier check's record would answer.
            request = _first_call(config, part, model).model_copy(update={"sample": secrets.randbits(31)})
            try:
                record = await account.bench.gateway.call(request, "doctor")
                ok, outcome = _judged(record.reply, request.role)
                detail = f"in {record.seconds:.1f} s and for {usd(record.cost_usd)}, it {outcome}"
            except (BadInput, CallFailed, RunStopped) as error:
                ok, detail = False, str(error)
            checks.append(Check(name=f"{part}, live", ok=ok, detail=detail))
            # One role's bad key says nothing about the next one's.
            account.ledger.stopped = None
    return checks


def _first_call(config: Config, part: str, model: Model) -> Request:
    """A reasoner gets what a search would send: the tools' description, and a picture as large as it is to take."""
    role, question = role_of(part), "What colour is this picture? One word."
    if role != "reasoner":
        parts = (_red(256), "Make it blue." if role == "generator" else question)
        return Request(role=role, model=model, messages=(Message(role="user", parts=parts),))
    setup = config.setup(reasoner=int(part.partition("_")[2] or 1) - 1)
    strategy = pin(Strategy(name="doctor"), setup)
    assert strategy.framing
    item = Item(id="doctor", question=question, answer="red", images=(_red(setup.image_edge),))
    talk = Conversation(strategy, strategy.framing, item, None)
    return Request(role=role, model=model, system=talk.system, messages=talk.messages(last_turn=True), is_last=True)


def _red(width: int) -> Picture:
    return Picture.from_image(Image.new("RGB", (width, width * 3 // 4), "red"))


def _judged(reply: Reply, role: Role) -> tuple[bool, str]:
    words = shorten(reply.text, 300 if reply.finish == "refused" else 60)
    if reply.finish == "refused":
        return False, f"refused: {words}"
    if role == "generator":
        return bool(reply.pictures), "drew a picture" if reply.pictures else f"drew nothing: {words}"
    if not words:
        return False, "gave an empty reply" + (": raise max_output_tokens" if reply.finish == "cut_off" else "")
    return True, f"answered {words!r} about a red picture"
