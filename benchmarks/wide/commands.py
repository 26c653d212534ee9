"""What operators run. Times include the command's start-up, and memory is its peak."""

import csv
import json
from datetime import UTC, datetime
from itertools import chain

import xlsxwriter

from ..rig import expect, transaction_ids
from .measuring import Figure, configure, expect_state, given, publisher, timed, wait_for_rows

REDRIVEN = "transactions WHERE inquiring->>'extra_at' IS NOT NULL"
SETTLEMENT = ("transaction_id", "amount", "currency", "status", "date")


def run(rig, count, *arguments):
    output, seconds, megabytes = rig.command(*arguments)
    return output, Figure(count, seconds, megabytes)


def write(path, header, rows):
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(chain([header], rows)):
                sheet.write_row(number, 0, row)
        return path
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows)
        else:
            csv.writer(file).writerows(chain([header], rows))
    return path


def reading(rig, count):
    given(configure(rig), "due", count)
    for argument, text in (("--help", "reconcile"), ("status", "van_a")):
        output, figure = run(rig, 1, argument)
        expect(text in output, True, f"{text} in {argument}")
        yield f"start-up: {argument}", figure
    for form, header_lines in (("csv", 1), ("jsonl", 0)):
        path = rig.directory / f"export.{form}"
        yield f"list: {form}", run(rig, count, "list", "--output", path)[1]
        expect(path.read_bytes().count(b"\n") - header_lines, count, "rows")


def imports(rig, count):
    configure(rig)
    header = ("transaction_id", "provider", "amount_minor", "currency", "sent_at")
    sent_at = datetime.now(UTC).isoformat()
    for form in ("csv", "jsonl"):
        rows = ((each, "van_a", 4990, "EUR", sent_at) for each in transaction_ids(count, prefix=form))
        yield (
            f"import: {form}",
            run(rig, count, "import", write(rig.directory / f"in.{form}", header, rows))[1],
        )
        expect(rig.count(f"transactions WHERE id LIKE '{form}%'"), count, "imported")


def redrive_filter(rig, count):
    given(configure(rig), "waiting", count)
    yield "redrive: filter", run(rig, count, "redrive", "--state", "open", "--actor", "bench")[1]
    expect(rig.count(REDRIVEN), count, "re-driven")
    signature = ("--actor", "bench", "--reason", "a benchmark")
    yield "resolve: filter", run(rig, count, "resolve", "--state=open", "--as=failed", "-y", *signature)[1]
    expect_state(rig, "FAILED", count)


def redrive_file(rig, count):
    path = rig.directory / "ids.txt"
    path.write_text("\n".join(sorted(given(configure(rig), "waiting", count))))
    yield "redrive: file", run(rig, count, "redrive", "--file", path, "--actor", "bench")[1]
    expect(rig.count(REDRIVEN), count, "re-driven")


def redrive_task(rig, count):
    given(configure(rig), "waiting", count)
    rig.start("worker")
    with publisher(rig) as app:

        def redrive():
            app.send_task("payments_worker.redrive_matching", kwargs={"state": "open"})
            wait_for_rows(rig, "transactions WHERE state = 'SUCCESS'", count)

        yield "redrive: task, until all are answered", timed(count, redrive)


def reconciled(rig, count, ours, *, form="csv", template="success", ledger=False):
    ids = given(configure(rig), template, ours)
    ((day,),) = rig.sql("SELECT max(sent_at)::date::text FROM payments_worker.transactions")

    def rows():
        others, every = transaction_ids(count - ours, prefix="x"), count // ours
        for n in range(count):
            name = ids[n // every] if n % every == 0 and n // every < ours else next(others)
            yield name, 49.9, "EUR", "SUCCESS", day

    arguments = [write(rig.directory / f"report.{form}", SETTLEMENT, rows()), "--provider", "van_a", "--json"]
    if ledger:
        arguments += ["--ledger", write(rig.directory / "ledger.csv", SETTLEMENT, rows())]
    output, figure = run(rig, count, "reconcile", *arguments)
    found = json.loads(output)
    expect((found["rows"], found["exceptions"][:3]), (count, []), "rows and exceptions")
    expect(found["matched"] + found["resolved"] >= (count if ledger else ours), True, f"matches in {found}")
    expect_state(rig, "SUCCESS", ours)
    return figure


def twentieth(count):
    return max(1, count // 20)


def reconcile_csv(rig, count):
    yield "reconcile: csv, 5% ours", reconciled(rig, count, twentieth(count))


def reconcile_ours(rig, count):
    yield "reconcile: csv, all ours", reconciled(rig, count, count)


def reconcile_open(rig, count):
    yield "reconcile: csv, all ours and open", reconciled(rig, count, count, template="waiting")


def reconcile_xlsx(rig, count):
    yield "reconcile: xlsx, 5% ours", reconciled(rig, count, twentieth(count), form="xlsx")


def reconcile_ledger(rig, count):
    yield "reconcile: csv and ledger, 5% ours", reconciled(rig, count, twentieth(count), ledger=True)


SIZES = {
    reading: 10_000,
    imports: 10_000,
    redrive_filter: 4000,
    redrive_file: 4000,
    redrive_task: 4000,
    reconcile_csv: 100_000,
    reconcile_ours: 10_000,
    reconcile_open: 2000,
    reconcile_xlsx: 10_000,
    reconcile_ledger: 20_000,
}
