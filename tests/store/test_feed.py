import threading

from payments_worker.store import events


def read_on(world, cursor, limit=1000):
    page = world.api.get("/v1/events", params={"after": cursor, "limit": limit}).json()
    return [each["data"]["transaction_id"] for each in page["events"]], page["next"]


def test_the_feed_waits_for_an_event_that_commits_out_of_order(world):
    world.report("first")
    with world.core.database.transaction() as slow:
        slow.exec_driver_sql(
            f"""{events.HOLD_FEED};
            INSERT INTO payments_worker.events (payment_id, sequence, type, created_at, data)
            VALUES ('slow', 1, 'transaction.checking', now(), '{{"transaction_id": "slow"}}')"""
        )
        world.report("fast")
        seen, cursor = read_on(world, "")
        assert "fast" not in seen

    assert seen + read_on(world, cursor)[0] == ["first", "slow", "fast"]


def test_a_gateways_own_long_transaction_and_advisory_locks_do_not_hold_the_feed(world):
    with world.core.database.transaction() as theirs:
        theirs.exec_driver_sql("CREATE TABLE orders (); SELECT pg_advisory_xact_lock(0)")
        world.report("t")

        assert read_on(world, "")[0] == ["t"]


def test_following_next_skips_nothing_while_many_write(world):
    def write(writer):
        for number in range(40):
            world.report(f"{writer}-{number}")

    writers = [threading.Thread(target=write, args=(each,)) for each in range(4)]
    for writer in writers:
        writer.start()
    seen, cursor = [], ""
    while True:
        finished = not any(writer.is_alive() for writer in writers)
        page, cursor = read_on(world, cursor, limit=7)
        seen += page
        if finished and not page:
            break

    assert sorted(seen) == sorted(f"{writer}-{number}" for writer in range(4) for number in range(40))
