import logging
import os
import tempfile
import time
from pathlib import Path

import click

from payments_worker import Client
from payments_worker.demo.gateway import Gateway
from payments_worker.launcher.interrupts import until_interrupted
from tests.support import config

from . import checks
from .cluster import SWEEP_SECONDS, running_cluster
from .faults import FAULTS
from .load import load

# Long enough for resends, compensations and reversals to be under way.
WARM_UP_SECONDS = 12
CALM_SECONDS = 2


@click.command()
@click.option("--fault", "names", multiple=True, type=click.Choice(list(FAULTS)), help="[default: all]")
@click.option("--rate", type=click.IntRange(1, 200), default=10, show_default=True, help="Charges a second.")
@click.option("--seed", default=1, show_default=True, help="Picks each charge's trouble.")
@click.option("--upgrade-from", "revision", help="The commit that the run starts on. [default: the checkout]")
def main(names, rate, seed, revision):
    """Inject faults one after another under load, then judge the records by the providers' ledgers."""
    names = dict.fromkeys([*(["upgrade"] if revision else []), *(names or FAULTS)])
    logs = Path(tempfile.mkdtemp(prefix="payments-worker-chaos-"))
    os.environ["no_proxy"] = "127.0.0.1"
    # The hook logs each report that a fault kept from being acknowledged.
    logging.getLogger("payments_worker.client").setLevel(logging.CRITICAL)
    click.echo(f"Logs are in {logs}")
    click.echo(
        f"Limit: one call deadline ({checks.CALL_DEADLINE_SECONDS} s, doubled for compensations and focused "
        f"transactions) and one sweep ({SWEEP_SECONDS} s)."
    )
    with (
        until_interrupted(),
        running_cluster(logs, revision) as cluster,
        Client(cluster.url, config.GATEWAY) as client,
    ):
        gateway = (UpgradedGateway if revision else Gateway)(
            client, {name: each.url for name, each in cluster.providers.items()}, cluster.endpoint
        )
        with load(gateway, cluster.providers["van_a"], rate, seed):
            time.sleep(WARM_UP_SECONDS)
            click.echo(f"\n{'fault':23}{'resumed':>9}{'limit':>7}")
            late = [name for name in names if not resumes_in_time(cluster, name)]
        results, problems = checks.judge(cluster, gateway)
        summarise(cluster, gateway, results)
    if problems := problems + [f"work was slow to resume after {name}" for name in late]:
        raise click.ClickException("\n".join(["the run failed", *problems[:50]]))


class UpgradedGateway(Gateway):
    def books(self):
        """An event of a release that told no amounts meant all or nothing."""

        def implied(record):
            paid = record["amount_minor"] * (record["state"] in ("SUCCESS", "REVERSED"))
            return {"paid_minor": paid, "returned_minor": paid * (record["state"] == "REVERSED")}

        return {name: implied(record) | record for name, record in super().books().items()}


def resumes_in_time(cluster, name):
    with FAULTS[name](cluster) as remark:
        seconds, limit = checks.time_to_resume(cluster)
    if ended := [part for part, process in cluster.processes.items() if process.poll() is not None]:
        raise click.ClickException(f"{', '.join(ended)} did not survive {name}; see the logs")
    verdict = "ok" if seconds <= limit else "LATE"
    click.echo(f"{name:23}{seconds:7.1f} s{limit:5.0f} s  {verdict:5} {remark or ''}".rstrip())
    time.sleep(CALM_SECONDS)
    return seconds <= limit


def summarise(cluster, gateway, results):
    click.echo(
        f"\n{len(gateway.timed_out)} timeouts: {results.resent} resent, {results.compensated} compensated, "
        f"{results.duplicates_reversed} duplicates reversed\n"
        f"Open cases: {dict(checks.open_cases(cluster))}\n"
        f"Errors logged: {dict(checks.logged_errors(cluster))}\n"
        f"Double charges left: {len(results.audit.double_charges)}\n"
        f"Differences from the ledgers: {len(results.audit.differences)}"
    )


if __name__ == "__main__":
    main()
