"""Checks, one by one, all that a search depends on."""

import asyncio
import secrets
import shutil
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from urllib.parse import urlsplit

from PIL import Image

from strategy_search.budget.ledger import MIN_FREE_BYTES
from strategy_search.budget.money import usd
from strategy_search.config import Config, default_profile, load_config, role_of
from strategy_search.executors import backends, prices
from strategy_search.executors.backends import google_cloud
from strategy_search.executors.calls import Message, Model, Request, Role
from strategy_search.executors.cluster import ray_running
from strategy_search.executors.gateway import CallFailed
from strategy_search.executors.sandbox import Sandboxes, SandboxSettings, SandboxUnavailable
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.pictures import Picture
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
    picture = Picture.from_image(Image.new("RGB", (64, 64), "red"))
    checks = []
    async with open_account(Store(), "doctor", config.sandbox, budget) as account:
        for part, model in config.all_models().items():
            role = role_of(part)
            prompt = "Make it blue." if role == "generator" else "What colour is this? One word."
            message = Message(role="user", parts=(picture, prompt))
            # A fresh sample number, or an earlier check's record would answer.
            request = Request(role=role, model=model, messages=(message,), sample=secrets.randbits(31))
            try:
                record = await account.bench.gateway.call(request, "doctor")
                ok = bool(record.reply.pictures if role == "generator" else record.reply.text)
                outcome = "answered" if ok else "gave an empty reply"
                detail = f"{outcome} in {record.seconds:.1f} s for {usd(record.cost_usd)}"
            except (BadInput, CallFailed, RunStopped) as error:
                ok, detail = False, str(error)
            checks.append(Check(name=f"{part}, live", ok=ok, detail=detail))
            # One role's bad key says nothing about the next one's.
            account.ledger.stopped = None
    return checks
