import json

from click.testing import CliRunner

from payments_worker.cli import main
from tests.settlement.helpers import row


def command(*arguments):
    return CliRunner().invoke(main, ["reconcile", *arguments], catch_exceptions=False)


def test_a_wrong_file_is_taken_back_and_the_provider_has_the_last_word(desk):
    desk.world.seed("t", status="FAILED", code="05")
    desk.given("t")
    assert "Recorded as run 1." in desk.invoke(desk.file(row("t"))).stdout
    before = desk.records()

    rehearsal = command("--undo", "1", "--dry-run", "--json").stdout
    assert (json.loads(rehearsal[rehearsal.index("{\n") :])["changed"], desk.records()) == (1, before)
    done = command("--undo", "1", "--reason", "last year's file")
    assert "t: the gateway had been told SUCCESS" in done.stdout

    desk.world.run(minutes=2)
    assert (desk.world.state("t"), desk.told("t")[-1]) == ("FAILED", "failed")
    assert command("--undo", "1").exit_code == 0


def test_undo_needs_a_run_and_takes_no_file(desk):
    assert "there is no settlement run 7" in command("--undo", "7").stderr
    assert command("--undo", "1", "report.csv").exit_code == command("report.csv").exit_code == 2
