"""Merchants' own accounts at a provider."""

from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec import Struct
from pydantic import RootModel

from ..services.operating import accounts
from .access import Operator
from .exchange import call, core_of, read_json, reply
from .openapi import described
from .problems import Problem

router = APIRouter(prefix="/v1", tags=["accounts"])

_PATH = "/providers/{name}/accounts/{merchant_id:path}"


class Credentials(RootModel[dict[str, Any]]):
    """The provider's credential keys, as in its configuration, such as api_key and callback_secret."""


class AccountName(Struct):
    provider: str
    merchant_id: str


@router.put(_PATH, **described({200: AccountName}, 404, body=Credentials))
async def put_account(request: Request, name: str, merchant_id: str, caller: Operator) -> Response:
    """Add an account, or replace all of its credentials. They are never shown again."""
    core = core_of(request)
    if name not in core.adapters:
        raise Problem(404, "No provider has that name.")
    await call(accounts.put, core, name, merchant_id, await read_json(request), caller.name)
    return reply(AccountName(name, merchant_id))


@router.delete(_PATH, **described({200: AccountName}, 403, 404, 422))
async def remove_account(request: Request, name: str, merchant_id: str, caller: Operator) -> Response:
    """The merchant's unfinished transactions then wait, each with a case."""
    if not await call(accounts.remove, core_of(request), name, merchant_id, caller.name):
        raise Problem(404, "That merchant has no account at that provider.")
    return reply(AccountName(name, merchant_id))
