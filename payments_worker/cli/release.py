"""`payments-worker providers release`."""

import click

from . import options, output


@click.command()
@click.argument("name")
@click.option("--shown-at", metavar="TIME", help="Only what was held then. A dry run gives its time.")
@options.signature(reason_required=True)
@options.dry_run
@options.yes
@output.json_option
def release(
    name: str, shown_at: str | None, actor: str, reason: str, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Let go of the not-founds and reversals that are held at a provider.

    At a terminal, it shows what is held and asks. Whatever is held after that stays held.
    `payments-worker list --hold any` lists them.
    """
    from ..services.operating import releasing
    from ..services.operating.filters import read_moment
    from .context import open_core

    core = open_core()
    found = releasing.release(
        core, name, actor, reason, shown_at=read_moment(core, "--shown-at", shown_at), dry_run=True
    )
    for line in found.effects():
        output.say(line, err=as_json)
    if found.total and not dry_run:
        options.confirm_at_terminal(f"Release {output.counted(found.total, 'transaction')}?", yes=yes)
    if not dry_run:
        found = releasing.release(core, name, actor, reason, shown_at=found.shown_at)
    if as_json:
        output.print_json(found)
    elif not found.total and not found.held:
        output.say(f"Nothing is held at {name}.")
    elif dry_run:
        output.say(f"This was a dry run. Add --shown-at {found.shown_at.isoformat()} to release only these.")
    else:
        output.say(f"Released {output.counted(found.total, 'transaction')}.")
        if later := sum(found.held.values()):
            output.say(f"{later:,} more were held after you looked, and stay held.", "yellow")
