"""The commands of a service's operator."""

import logging
from decimal import Decimal
from typing import Annotated

from typer import Option, Typer

from strategy_search.cli import options
from strategy_search.cli.output import say, tell

commands = Typer()


@commands.command()
def serve(
    host: Annotated[str, Option(metavar="H", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="P", help="0 takes any free one.")] = 8000,
    config: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="A profile that clients may use. Repeatable; the first is the default."),
    ] = None,
    jobs: Annotated[int, Option(min=1, metavar="N", help="Searches that run side by side.")] = 2,
    daily_cap: Annotated[Decimal | None, options.dollars("A hard cap over all runs in a UTC day.")] = None,
    monthly_cap: Annotated[Decimal | None, options.dollars("The same for a UTC month.")] = None,
    max_upload_mib: Annotated[int, Option(min=1, metavar="N", help="The largest upload, packed or unpacked.")] = 1024,
    ray_address: options.RayAddress = None,
) -> None:
    """Run the job queue, its API and the cost dashboard."""
    from strategy_search.config import default_profile
    from strategy_search.service.messages import TOKEN_VARIABLE, given_token
    from strategy_search.service.server import serve
    from strategy_search.service.settings import Settings, load_profiles, token_for
    from strategy_search.storage.calls import Cap
    from strategy_search.storage.store import Store

    caps = [] if daily_cap is None else [Cap(daily_cap, "day")]
    caps += [] if monthly_cap is None else [Cap(monthly_cap, "month")]
    profiles, store = load_profiles(config or [default_profile()]), Store()
    settings = Settings(profiles, token_for(store.home), caps, jobs, ray_address, max_upload_mib * 2**20)

    def ready(bound_port: int) -> None:
        name = "localhost" if host in ("0.0.0.0", "::", "") else f"[{host}]" if ":" in host else host
        say(f"Serving on http://{name}:{bound_port} with the profiles: {', '.join(profiles)}.", "bold")
        if given_token():
            say(f"Sign in with the token in {TOKEN_VARIABLE}.")
        else:
            say(f"Sign in: http://{name}:{bound_port}/sign-in?token={settings.token}")
            say(f"Clients need that token in {TOKEN_VARIABLE}.")

    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("strategy_search.service").setLevel(logging.INFO)
    serve(store, settings, host, port, ready)


@commands.command()
def token(
    run: options.RunId,
    server: Annotated[str, Option(metavar="URL", help="The service, with its token in STRATEGY_SEARCH_TOKEN.")],
    as_json: options.Json = False,
) -> None:
    """Print a token for a run's external proposer. It can only read that run's brief, try, and submit."""
    from strategy_search.cli.remote import RemoteClient

    own = RemoteClient(server).token_of(run)
    tell(own, {"run": run, "token": own}, as_json)
