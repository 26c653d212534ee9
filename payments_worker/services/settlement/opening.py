"""Opens a file that is to be reconciled, whatever its format."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from ...files import FileError, camt, mt940
from ...files.table import open_text
from ...store.settlement.known import known
from ..core import Core
from .reading import FileReport, file_name
from .reconcile import SettlementReport, calendar_of
from .statements import BankStatement


def open_report(core: Core, provider: str, path: Path, overrides: Mapping[str, object]) -> SettlementReport:
    """`overrides` stand in for the provider's settlement settings of the same names."""
    settings = core.adapters[provider].settings
    layout = settings.settlement.model_copy(update=overrides)
    look_up = partial(known, core.database, provider)
    if text := open_text(path, layout.encoding):
        if text.is_xml():
            return BankStatement(file_name(path), camt.bookings(path), layout, look_up)
        if mt940.is_mt940(text.first_lines()):
            return BankStatement(file_name(path), mt940.bookings(text.lines()), layout, look_up)
    return FileReport(path, layout, calendar_of(core, provider), _names(core, provider), look_up)


def open_ledger(core: Core, provider: str, path: Path) -> SettlementReport:
    layout, look_up = (
        core.adapters[provider].settings.settlement.ledger,
        partial(known, core.database, provider),
    )
    try:
        return FileReport(path, layout, calendar_of(core, provider), [provider], look_up, is_ledger=True)
    except FileError as error:
        raise FileError(f"in the ledger, {error}") from None


def _names(core: Core, provider: str) -> list[str]:
    """A provider's own file knows it by its adapter's name, unless we have given that name to another."""
    adapter = core.adapters[provider].settings.adapter
    return [provider] if adapter in ("http", *core.adapters) else [provider, adapter]
