"""`payments-worker resume`."""

import click

from ..domain.cases import CaseReason
from ..services import restores
from ..services.operating import operators
from ..store import cases
from . import options, output
from .context import open_core


@click.command()
@options.signature(reason_required=True)
@options.yes
@output.json_option
def resume(actor: str, reason: str, yes: bool, as_json: bool) -> None:
    """Let money move again, once you have dealt with a restore of the database.

    Each reversal that was withheld goes out. No resend, compensation or renewal is made up for.
    """
    core = open_core()
    found = restores.look(core)
    restored_at = found.restored_at if found else None
    if restored_at:
        withheld = sum(
            each.count for each in cases.groups(core.database) if each.reason is CaseReason.REVERSAL_WITHHELD
        )
        question = f"Move money again, starting with {output.counted(withheld, 'withheld reversal')}?"
        options.confirm_at_terminal(question, yes=yes)
        operators.resume(core, restored_at, actor, reason)
    if as_json:
        output.print_json({"resumed": restored_at is not None})
    else:
        output.say(
            "Each provider is back in its own mode." if restored_at else "No restore is holding anything."
        )
