"""`payments-worker providers mode`."""

import click

from ..domain.policy import Mode
from . import options, output

_CONFIGURED = "configured"
_MEANINGS = {
    Mode.ACTIVE: "we inquire, resend, reverse and compensate",
    Mode.OBSERVE: "we inquire, and only note what would move money",
    Mode.PAUSED: "we make no calls",
}


@click.command()
@click.argument("name")
@click.argument(
    "wanted", type=click.Choice([*map(str, Mode), _CONFIGURED], case_sensitive=False), required=False
)
@options.signature(reason_required=False)
@output.json_option
def mode(name: str, wanted: str | None, actor: str, reason: str | None, as_json: bool) -> None:
    """Switch a provider's mode in every running process, or show it.

    The switch outlasts restarts, and overrides the configuration. "configured", or the mode that is
    configured, ends it.
    """
    from ..services import restores
    from ..services.operating import operators
    from ..store import continuity, modes
    from .context import open_core

    core = open_core()
    core.check_provider(name)
    if wanted:
        operators.switch_mode(core, name, None if wanted == _CONFIGURED else Mode(wanted), actor, reason)
    current = core.policies.refresh(core.clock.now()).providers[name].mode
    configured, override = core.adapters[name].settings.mode, modes.overrides(core.database).get(name)
    if as_json:
        output.print_json(
            {"provider": name, "mode": current, "configured_mode": configured, "override": override}
        )
    else:
        output.say(f"The mode of {name} is {current}: {_MEANINGS[current]}.")
        if restored_at := continuity.restored_at(core.database):
            output.say(restores.describe(restored_at), "red")
        if override:
            output.say(operators.describe_override(name, override, configured))
