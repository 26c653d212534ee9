"""`payments-worker cases`."""

from collections.abc import Sequence
from datetime import datetime

import click

from ..domain.cases import CaseReason
from ..services.core import Core
from ..services.operating import casework
from ..services.operating.filters import known_provider
from ..store import cases as stored
from . import options, output
from .context import open_core

_ID = click.IntRange(0, 2**63 - 1)


@click.group(invoke_without_command=True)
@options.provider
@click.option("--case", "--reason", "case", type=options.CASE_REASON, metavar="REASON", help="Only these.")
@click.option("--list", "singly", is_flag=True, help="One line for each case. A filter implies it.")
@click.option("--after", type=_ID, default=0, metavar="CASE_ID", help="Go on after this case.")
@options.limit(1000)
@output.json_option
@click.pass_context
def cases(
    context: click.Context,
    provider: str | None,
    case: str | None,
    singly: bool,
    after: int,
    limit: int,
    as_json: bool,
) -> None:
    """Show the open cases, grouped by provider and reason."""
    if context.invoked_subcommand:
        if provider is not None or case or as_json:
            raise click.UsageError(f"Put the options after `{context.invoked_subcommand}`.")
        return
    core = open_core()
    groups, now = _groups(core, provider, case), core.clock.now()
    page = stored.list_open(core.database, provider=provider, reason=case, after=after, most=limit + 1)
    page, following = page[:limit], str(page[limit - 1].id) if len(page) > limit else None
    if as_json:
        output.print_json({"cases": page, "next": following, "groups": groups})
    elif not page:
        output.say("No open cases.")
    elif singly or provider or case or after:
        _print_cases(page, now)
        if following:
            output.say(f"There are more. Add --after {following}.", err=True)
    else:
        print_groups(groups, now)
        output.say("List a group with --provider NAME --case REASON.", "dim", err=True)


@cases.command()
@click.argument("ids", nargs=-1, type=_ID, metavar="[CASE_ID]...")
@options.provider
@click.option("--case", type=options.CASE_REASON, metavar="REASON", help="Close the group with this reason.")
@options.version
@options.signature(reason_required=True)
@options.dry_run
@options.yes
@output.json_option
def close(
    ids: tuple[int, ...],
    provider: str | None,
    case: str | None,
    version: int | None,
    actor: str,
    reason: str,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Close cases that you have dealt with. Their transactions stay as they are."""
    if bool(ids) == bool(case) or (ids and provider is not None):
        raise click.UsageError("Give either case ids, or a group: --case REASON, and --provider if you like.")
    if version and len(ids) != 1:
        raise click.UsageError("--version goes with one case id.")

    def confirm(count: int) -> None:
        options.confirm(f"Close {output.counted(count, f'{case} case')}?", yes=yes)

    core = open_core()
    if case and dry_run:
        count, left = sum(each.count for each in _groups(core, provider, case)), list[int]()
    elif case:
        provider = known_provider(core, provider)
        closed, left = casework.close_group(core, provider, CaseReason(case), actor, reason, confirm)
        # One that closed itself meanwhile needs no word.
        count, left = len(closed), casework.still_open(core, left)
    else:
        versions, named = {ids[0]: version} if version else None, sorted({*ids})
        closed = casework.close(core, named, actor, reason, versions=versions, dry_run=dry_run)
        count, left = len(closed), sorted({*ids} - {*closed})
    if as_json:
        still_open = casework.still_open(core, left)
        not_open = sorted({*left} - {*still_open})
        output.print_json({"dry_run": dry_run, "closed": count, "not_open": not_open, "changed": still_open})
    else:
        output.say(f"{'Would close' if dry_run else 'Closed'} {output.counted(count, 'case')}.")
    if left:
        raise click.ClickException("\n".join(map(output.plain, casework.why_left(core, left))))


def print_groups(groups: Sequence[stored.CaseGroup], now: datetime) -> None:
    rows = [(each.provider, _reason(each), each.count, output.span(now - each.oldest_at)) for each in groups]
    output.print_table(("Provider", "Case", "Count", "Oldest"), rows)


def _print_cases(page: Sequence[stored.Case], now: datetime) -> None:
    rows = [
        (
            str(each.id),
            each.transaction_id,
            each.provider,
            _reason(each),
            output.span(now - each.opened_at),
            each.detail,
        )
        for each in page
    ]
    output.print_table(("Id", "Transaction", "Provider", "Case", "Age", "Detail"), rows)


def _reason(case: stored.Case | stored.CaseGroup) -> object:
    return output.styled(f"{case.reason} (emergency)", "bold red") if case.emergency else case.reason


def _groups(core: Core, provider: str | None, reason: str | None) -> list[stored.CaseGroup]:
    known_provider(core, provider)
    groups = stored.groups(core.database)
    return [each for each in groups if provider in (None, each.provider) and reason in (None, each.reason)]
