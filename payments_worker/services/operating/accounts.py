"""Operators' changes to merchants' accounts. Credentials go in, and never come out."""

from datetime import datetime

from msgspec import Struct

from ...domain.policy import POLL
from ...providers.registry import load_account
from ...settings import ConfigurationError
from ...store import accounts as store
from ...store import modes
from ..core import Core
from ..forms import BadInput, Form, JsonObject, Reference, read_form
from ..policies import FRESH_FOR


class AccountView(Struct):
    provider: str
    merchant_id: str
    changed_at: datetime
    changed_by: str
    refused_at: datetime | None
    # Why it cannot be used, if it cannot.
    problem: str | None


class _NameForm(Form):
    merchant_id: Reference


class _AccountForm(_NameForm):
    credentials: JsonObject


def put(
    core: Core, provider: str, merchant_id: str, credentials: object, actor: str, reason: str = ""
) -> None:
    """Replaces all of its credentials. Raises BadInput."""
    check_per_merchant(core, provider)
    form = read_form(_AccountForm, {"merchant_id": merchant_id, "credentials": credentials})
    if not any(form.credentials.values()):
        raise BadInput("an account needs credentials, such as api_key and callback_secret")
    if not core.vault.key_ids:
        raise BadInput("accounts are stored encrypted, so secret_key must be set")
    try:
        load_account(core.settings, provider, form.credentials)
    except ConfigurationError as error:
        raise BadInput(str(error)) from None
    sealed, now = core.accounts.seal(provider, merchant_id, form.credentials), core.clock.now()
    store.put(core.database, store.Account(provider, merchant_id, sealed, now, actor, None), reason)
    core.policies.refresh(now)
    modes.hurry_reviews(core.database, provider, now + POLL, now + FRESH_FOR)


def remove(core: Core, provider: str, merchant_id: str, actor: str, reason: str = "") -> bool:
    """False if there was none. The provider need not be configured any more."""
    for name in (provider, merchant_id):
        read_form(_NameForm, {"merchant_id": name})
    now = core.clock.now()
    removed = store.remove(core.database, provider, merchant_id, actor, reason, now)
    core.policies.refresh(now)
    return removed


def listed(core: Core, provider: str | None = None) -> list[AccountView]:
    core.accounts.refresh()
    return [
        AccountView(
            each.provider,
            each.merchant_id,
            each.changed_at,
            each.changed_by,
            each.refused_at,
            _problem(core, each),
        )
        for each in store.read_all(core.database, provider)
    ]


def reseal(core: Core) -> tuple[int, int]:
    """Moves accounts to the newest secret_key. Gives how many it moved, and how many no key opens."""
    moved = unreadable = 0
    for each in store.read_all(core.database):
        if (credentials := core.accounts.unseal(each)) is None:
            unreadable += 1
        elif not each.sealed.startswith(core.vault.key_ids[0]):
            store.reseal(
                core.database, each, core.accounts.seal(each.provider, each.merchant_id, credentials)
            )
            moved += 1
    return moved, unreadable


def count_under_older_keys(core: Core) -> int:
    older = tuple(core.vault.key_ids[1:])
    return sum(each.sealed.startswith(older) for each in store.read_all(core.database))


def check_per_merchant(core: Core, provider: str) -> None:
    core.check_provider(provider)
    if not core.adapters[provider].settings.per_merchant:
        raise BadInput(f"{provider} has no merchants' accounts; set providers.{provider}.per_merchant = true")


def _problem(core: Core, account: store.Account) -> str | None:
    adapter = core.adapters.get(account.provider)
    if adapter is None or not adapter.settings.per_merchant:
        return f"{account.provider} is not configured with per_merchant"
    return core.accounts.lack(account.provider, account.merchant_id)
