"""The adapter that speaks for a merchant: the provider's own, or one built from the merchant's account."""

from collections.abc import Mapping
from typing import Any

from cryptography.exceptions import InvalidTag

from ..providers.adapter import Adapter
from ..providers.registry import load_account
from ..settings import ConfigurationError, Settings
from ..store import accounts as store
from ..store.database import Database
from .vault import KeyIsGone, Vault


class NoAccount(Exception):
    """The message says why the merchant has none that can be used."""


class Accounts:
    """As of the last `refresh`, which `Policies` makes with each of its own. Nothing else here does I/O."""

    def __init__(
        self, settings: Settings, adapters: Mapping[str, Adapter], database: Database, vault: Vault
    ) -> None:
        self._settings, self._adapters, self._database, self._vault = settings, adapters, database, vault
        self._is_needed = any(each.settings.per_merchant for each in adapters.values())
        self._latest: tuple[object, dict[tuple[str, str], _Account]] = (None, {})

    def refresh(self) -> None:
        known_revision, known = self._latest
        if not self._is_needed or (revision := store.revision(self._database)) == known_revision:
            return
        accounts = {}
        for stored in store.read_all(self._database):
            key = stored.provider, stored.merchant_id
            # An adapter may hold a token, so one whose credentials are the same is kept.
            is_same = key in known and known[key].stored.sealed == stored.sealed
            accounts[key] = known[key] if is_same else _Account(stored)
        self._latest = revision, accounts

    def merchants(self, provider: str) -> list[str]:
        return [merchant_id for name, merchant_id in self._latest[1] if name == provider]

    def adapter(self, provider: str, merchant_id: str | None) -> Adapter:
        """Raises NoAccount."""
        if not self._adapters[provider].settings.per_merchant:
            return self._adapters[provider]
        if merchant_id is None:
            raise NoAccount(f"it names no merchant_id, and {provider} has only merchants' own accounts")
        if (account := self._latest[1].get((provider, merchant_id))) is None:
            raise NoAccount(f"the merchant {merchant_id} has no account at {provider}")
        if account.built is None:
            account.built = self._build(account.stored)
        if isinstance(account.built, str):
            raise NoAccount(f"the account of {merchant_id} at {provider} {account.built}")
        return account.built

    def lack(self, provider: str, merchant_id: str | None) -> str | None:
        try:
            self.adapter(provider, merchant_id)
        except NoAccount as error:
            return str(error)
        return None

    def seal(self, provider: str, merchant_id: str, credentials: Mapping[str, Any]) -> str:
        # With its owner inside, a sealed value is useless in another's row.
        return self._vault.seal({"of": [provider, merchant_id], "credentials": credentials})

    def unseal(self, stored: store.Account) -> dict[str, Any] | None:
        try:
            opened = self._vault.unseal(stored.sealed)
        except (KeyIsGone, InvalidTag, ValueError):
            return None
        return opened["credentials"] if opened.get("of") == [stored.provider, stored.merchant_id] else None

    def _build(self, stored: store.Account) -> Adapter | str:
        if (credentials := self.unseal(stored)) is None:
            key_id = stored.sealed.partition(".")[0]
            return f"needs the secret_key with the id {key_id}, which is not configured or does not open it"
        try:
            adapter = load_account(self._settings, stored.provider, credentials)
        except ConfigurationError as error:
            return f"no longer suits the configuration ({error})"
        adapter.token_store = self._adapters[stored.provider].token_store
        return adapter


class _Account:
    def __init__(self, stored: store.Account) -> None:
        self.stored = stored
        # Its adapter once one is needed, or why there can be none.
        self.built: Adapter | str | None = None
