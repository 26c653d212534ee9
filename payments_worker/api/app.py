"""The application, and serving it."""

import gc
from functools import partial
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from ..runtime.batcher import Batcher
from ..services.core import Core
from ..services.inbound.answers import take_answers
from ..services.inbound.checkout import ask
from ..services.inbound.evidence import receive
from ..services.inbound.intake import report_timeouts
from ..services.waiting import Waiters
from . import accounts, evidence, feeds, holds, monitoring, payments, probes, timeouts
from .access import TokenBook
from .connection import LimitedConnection
from .openapi import add_schemas
from .problems import answer_errors_as_problems

ROUTERS = [
    timeouts.router,
    evidence.router,
    payments.router,
    feeds.router,
    holds.router,
    monitoring.router,
    accounts.router,
    probes.router,
]


def create_app(core: Core) -> FastAPI:
    # The documentation pages are off because they load scripts from elsewhere.
    app = FastAPI(
        title="payments-worker",
        version=version("payments-worker"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.core = core
    app.state.tokens = TokenBook(core.settings.tokens)
    app.state.limiter = FixedWindowRateLimiter(MemoryStorage())
    app.state.reports = Batcher(partial(report_timeouts, core))
    app.state.evidence = Batcher(partial(receive, core))
    app.state.answers = Batcher(partial(take_answers, core))
    app.state.checkout = Batcher(partial(ask, core))
    app.state.waiters = Waiters(core)
    for router in ROUTERS:
        app.include_router(router)
    answer_errors_as_problems(app)
    add_schemas(app)
    return app


def serve(app: FastAPI, host: str, port: int) -> None:
    gc.freeze()
    uvicorn.run(
        app,
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        server_header=False,
        http=LimitedConnection,
        ws="none",
        # Longer than a load balancer's usual 60 s, so that it never writes to a connection we are closing.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=8,
    )
