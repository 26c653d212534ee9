from contextlib import ExitStack, suppress

import click
from rich.console import Console

from ..launcher.interrupts import uninterrupted, until_interrupted


@click.command()
@click.option("--keep", is_flag=True, help="Leave it running afterwards, with the console and Flower.")
def demo(keep: bool) -> None:
    """Watch a storm of timeouts being put right, and checked against the providers' ledgers."""
    with uninterrupted():
        from ..demo import display
        from ..demo.results import gather
        from ..demo.stage import set_stage
        from ..demo.storm import DEADLINE_SECONDS, Storm

    console = Console(highlight=False, emoji=False)
    display.introduce(console)
    with until_interrupted(), ExitStack() as stack:
        with console.status("Starting PostgreSQL, Redis, the API and the workers"):
            stage = stack.enter_context(set_stage(flower=keep))
        with display.following(console) as show:
            progress = Storm(stage, lambda line: console.print(f"  {line}", style="cyan")).run(show)
        results = gather(stage.gateway, stage.providers)
        display.conclude(console, results)
        if keep:
            with suppress(KeyboardInterrupt):
                display.invite(console, stage)
                stage.supervisor.watch()
    advice = "Run it with --keep to read the logs."
    if not results.audit.is_clean:
        raise click.ClickException(f"The records do not agree with the ledger. {advice}")
    if not progress.is_complete:
        raise click.ClickException(
            f"Not every order ended as it should within {DEADLINE_SECONDS} s. {advice}"
        )
    if not keep:
        console.print("\nNext: `payments-worker demo --keep` to look around, or `payments-worker init`.")
