import threading
from datetime import timedelta

import pytest

from payments_worker.launcher.embedded import free_port
from payments_worker.services.backlog import source
from payments_worker.services.inbound import intake
from payments_worker.store import cases
from payments_worker.store.source import remembered
from tests.support.servers import execute
from tests.support.waiting import wait_for

QUERY = """SELECT id AS transaction_id, payment_id, provider, amount, currency, sent_at FROM charges
    WHERE status LIKE 'TIME%' AND id IS DISTINCT FROM ':id %(id)s %s' -- a last comment
;"""
RESENDS = {"van_a": {"idempotency_window": "24h"}}


@pytest.fixture
def polling(make_world, database_url):
    """A world whose `poll()` is beat's next tick, and whose `row()` is the gateway's INSERT."""
    execute(
        database_url,
        """CREATE TABLE charges (id text, payment_id text, provider text, amount numeric(12, 4),
        currency char(3), sent_at timestamptz, status text)""",
    )

    def make(query=QUERY, providers=None, **settings):
        world = make_world(
            source={"url": database_url, "query": query, **settings}, providers=providers or {}
        )

        def poll(seconds=30):
            world.clock.time += timedelta(seconds=seconds)
            return source.poll(world.core, world.settings.source)

        def row(name, payment_id="", provider="van_a", amount="49.9", **age):
            execute(
                database_url,
                f"""INSERT INTO charges VALUES (nullif('{name}', ''), nullif('{payment_id}', ''),
                '{provider}', {amount}, 'EUR', '{world.clock.time - timedelta(**age)}', 'TIMEOUT')""",
            )

        world.poll, world.row = poll, row
        return world

    return make


def details(world):
    return [each.detail for each in cases.list_open(world.core.database, most=1000)]


def test_a_row_that_no_hook_reported_is_resolved(polling):
    world = polling()
    world.seed("t-1")
    world.row("t-1")

    assert world.poll() == {"accepted": 1}
    world.run(seconds=1)

    assert world.events("t-1") == ["checking", "succeeded"]


def test_native_column_types_are_read_exactly(polling):
    world = polling(
        r"""SELECT 8841::bigint AS transaction_id,
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS "Payment ID",
        'van_a' AS provider, 1.005::numeric AS amount, 'KWD'::char(5) AS currency,
        20000::smallint AS duration_ms,
        '2027-01-04 17:59:00.25'::timestamp AS sent_at, false AS renewal, NULL AS merchant_id,
        E'{"path":\n\t"C:\\\\new\\n", "é": [1.5]}'::json AS metadata, '{"day": "0104"}'::jsonb AS lookup,
        'ignored' AS status""",
        timezone="Asia/Seoul",
    )

    assert world.poll() == {"accepted": 1}

    found = world.transaction("8841")
    assert (found.payment_id, found.amount_minor) == ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", 1005)
    assert found.sent_at.isoformat() == "2027-01-04T08:59:00.250000+00:00"
    assert (found.metadata, found.lookup) == ({"path": "C:\\new\n", "é": [1.5]}, {"day": "0104"})


def test_rows_seen_before_are_not_read_again_even_after_a_restart(polling, database_url):
    world = polling()
    world.row("t-1")
    world.row("t-2")
    world.poll()
    execute(database_url, "UPDATE charges SET status = 'PAID' WHERE id = 't-1'")
    world.row("t-3")

    assert polling().poll(60) == {"accepted": 1}
    assert len(remembered(world.core.database)) == 2


def test_a_bad_row_opens_one_case_stops_no_other_and_is_taken_once_mended(polling, database_url):
    world = polling()
    world.row("bad", amount="49.999")
    world.row("")
    world.row("good")

    assert [world.poll(), world.poll()] == [{"accepted": 1, "refused": 2}, {}]
    assert set(world.cases()) == {("bad", "source_row_refused"), (None, "source_row_refused")}
    assert "amount: '49.9990' has more than" in details(world)[0]

    execute(database_url, "UPDATE charges SET amount = 50")
    world.poll()
    assert world.transaction("bad").amount_minor == 5000


def test_a_refused_row_is_read_again_when_its_provider_is_configured(polling):
    world = polling()
    world.row("t-1", provider="van_c")
    assert world.poll() == {"refused": 1}

    assert polling(providers={"van_c": {"base_url": "http://van_c"}}).poll(60) == {"accepted": 1}


def test_a_wrong_query_does_not_bury_operators_in_cases(polling):
    world = polling("SELECT generate_series(1, 150) AS transaction_id")

    assert world.poll() == {"refused": 150}
    assert len(world.cases()) == source.CASES_PER_POLL_MAX


def test_a_misspelt_column_opens_one_case_and_no_row_is_taken_until_it_is_mended(polling):
    world = polling(QUERY.replace("payment_id", "payment_id AS paymnet_id"))
    world.row("t-1", "p")
    world.row("t-2", "p")

    assert [world.poll(), world.poll()] == [{"unreadable": 1}] * 2
    assert (world.cases(), world.transaction("t-1")) == ([(None, "source_unreadable")], None)
    assert "'paymnet_id' looks like a misspelling of the column 'payment_id'" in details(world)[0]
    assert polling().poll(120) == {"accepted": 2}


def test_old_rows_are_a_backlog_paced_and_without_notices(polling):
    world = polling(backlog_rate=0.1)
    for name in ("old-1", "old-2"):
        world.seed(name)
        world.row(name, days=2)

    world.poll(0)
    world.run(minutes=1)

    assert [world.calls(name, "inquiry") for name in ("old-1", "old-2")] == [[0], [10]]
    assert world.events() == ["transaction.succeeded"] * 2


def test_two_beats_poll_as_one(polling):
    world = polling()
    world.poll()
    world.row("t-1")

    assert [world.poll(5), world.poll(25)] == [{}, {"accepted": 1}]


def test_the_query_cannot_write(polling, database_url):
    execute(
        database_url, "CREATE FUNCTION tidy() RETURNS text AS 'DELETE FROM charges RETURNING id' LANGUAGE sql"
    )
    world = polling("SELECT tidy() AS transaction_id")
    world.row("t-1")

    assert world.poll() == {"unreadable": 1}
    assert execute(database_url, "SELECT id FROM charges") == [("t-1",)]
    assert "read-only transaction" in details(world)[0]


def test_a_slow_query_is_cut_off(polling):
    world = polling("SELECT pg_sleep(100)", timeout="100ms")

    assert world.poll() == {"unreadable": 1}
    assert "statement timeout" in details(world)[0]


def test_a_poll_that_hangs_holds_up_neither_the_next_tick_nor_other_work(polling, database_url):
    world = polling("SELECT pg_sleep(100) AS napping")
    hanging = threading.Thread(target=world.poll)
    hanging.start()
    napping = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    wait_for(lambda: execute(database_url, f"SELECT 1 {napping}"))

    assert world.poll() == {}
    world.seed("t-1")
    world.report("t-1")
    world.run(seconds=1)
    assert (world.state("t-1"), hanging.is_alive()) == ("SUCCESS", True)

    execute(database_url, f"SELECT pg_cancel_backend(pid) {napping}")
    hanging.join()


def test_an_outage_opens_one_case_once_it_has_lasted_and_shows_no_password(polling):
    polling().poll(0)
    world = polling(url=f"postgresql://gateway:hunter2@127.0.0.1:{free_port()}/gateway")

    assert (world.poll(), world.cases()) == ({"unreadable": 1}, [])
    world.poll(300)
    world.poll()

    assert world.cases() == [(None, "source_unreadable")]
    assert "hunter2" not in details(world)[0]


def test_the_hooks_report_completes_a_row_that_the_poll_found_first(polling):
    world = polling(providers=RESENDS)
    world.row("p:1")
    world.poll()
    world.run(seconds=1)
    richer = {"payment_id": "p", "timeout_type": "connection", "request": {"card": "tok"}, "order_id": "o-7"}

    verdicts = [world.report("p:1", **richer).verdict for _ in range(2)]
    world.run(seconds=1)

    found = world.transaction("p:1")
    assert verdicts == ["accepted", "repeated"]
    assert (found.state, found.payment_id, found.order_id) == ("SUCCESS", "p", "o-7")
    assert "found in the gateway's table" in found.history[0].reason
    assert (world.van_a.ledger.standing("p:1"), world.payment("p").state) == (1, "authorised")
    assert (world.events("p:1"), world.cases()) == (["checking", "succeeded"], [])


@pytest.mark.parametrize(("in_row", "in_report"), [("", "p"), ("p", None)])
@pytest.mark.parametrize("poll_first", [True, False])
def test_a_payment_named_by_only_one_of_them_is_kept(polling, in_row, in_report, poll_first):
    world = polling()
    world.row("t-1", in_row)
    steps = [world.poll, lambda: world.report("t-1", payment_id=in_report)]

    for step in steps if poll_first else reversed(steps):
        step()

    assert world.report("t-1", payment_id=in_report).verdict == "repeated"
    assert world.report("t-1", payment_id="other").verdict == "conflict"
    assert ([each.transaction_id for each in world.payment("p").transactions], world.cases()) == (["t-1"], [])
    assert world.attempt("p").status_code == 409


def test_a_double_charge_is_found_when_the_hook_names_the_payment_late(polling):
    world = polling()
    world.seed("p:1")
    world.seed("p:2")
    world.row("p:1")
    world.poll()
    world.report("p:2", payment_id="p")
    world.run(seconds=1)

    twice = [world.fields("p:1", payment_id="p")] * 2
    assert [each.verdict for each in intake.report_timeouts(world.core, twice)] == ["accepted", "repeated"]
    world.run(seconds=1)

    assert [world.van_a.ledger.standing(name) for name in ("p:1", "p:2")] == [0, 1]


def test_an_inquiry_under_way_follows_its_transaction_to_the_named_payment(polling):
    world = polling()
    world.seed("p:1")
    world.row("p:1")
    world.poll()
    answered = world.call(world.claim())

    world.report("p:1", payment_id="p")
    world.record(answered)

    assert world.payment("p").state == "authorised"
    assert world.events("p:1") == ["checking", "succeeded"]
