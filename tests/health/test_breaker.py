from collections import Counter
from datetime import timedelta

from payments_worker.services import views
from payments_worker.services.operating import status, timeline


def outage(watched, count=30):
    watched.van_a.configure({"outage": "error"})
    names = watched.storm("before", count)
    watched.live(5)
    assert watched.route()["breaker"] == "open"
    return names


def spent(watched, name):
    return views.find_payment(watched.core, name).transactions[0].inquiring.count


def asked(watched, name):
    return sum(entry.source == "inquiry" for entry in watched.transaction(name).history)


def test_a_few_sick_transactions_never_open_it(make_watched):
    watched = make_watched(schedule={"inquiry_delays": ["0s"] * 10})
    for index in range(19):
        watched.script(f"t{index}", inquiries=("error",), repeat_last=True)
    watched.storm("t", 19)
    watched.live(5)

    assert spent(watched, "t0") == 10
    assert watched.route()["breaker"] == "closed"


def test_a_lookup_that_fails_for_a_minority_does_not_open_it(make_watched):
    """Their retries come together, long after the others were answered."""
    watched = make_watched(schedule={"inquiry_delays": ["0s", "70s"]})
    for index in range(25):
        watched.script(f"t{index}", inquiries=("html",), repeat_last=True)
    watched.storm("t", 100)
    watched.live(80, every=40)

    assert spent(watched, "t0") == 2
    assert watched.route()["breaker"] == "closed"


def test_while_open_it_probes_in_turn_and_spends_nothing(watched):
    outage(watched)
    held = watched.storm("during", 10)
    elsewhere = watched.storm("elsewhere", 1, provider="van_b")
    watched.live(20)

    probes = Counter({name: asked(watched, name) for name in held})
    assert len(+probes) >= 5
    assert probes.total() <= 3 * 11
    assert {spent(watched, name) for name in held} == {0}
    assert watched.state(elsewhere[0]) == "SUCCESS"


def test_one_answer_closes_it_and_the_waiting_work_ramps_up(watched):
    outage(watched)
    held = watched.storm("during", 100)
    watched.van_a.heal()
    watched.core.waker.wakeups.clear()

    assert len(watched.record(watched.call(watched.claim()))) == 3
    assert watched.route()["breaker"] == "ramping"
    assert "payments.focused" in {each.queue for each in watched.core.waker.wakeups}
    assert len(watched.record(watched.call(watched.claim()))) == 20
    assert watched.claim()[1] == []

    watched.skip(seconds=3)
    watched.run(seconds=0)
    assert {watched.state(name) for name in held[::10]} == {"SUCCESS"}


def test_a_crowd_of_sick_transactions_does_not_hold_up_a_new_one(watched):
    for index in range(60):
        watched.script(f"sick{index}", inquiries=("error",), repeat_last=True)
    watched.storm("sick", 60)
    watched.live(35)
    assert watched.route()["breaker"] == "open"

    watched.storm("well", 1)
    watched.live(10)

    assert watched.state("well0") == "SUCCESS"


def test_it_lets_go_in_the_end_even_with_beat_dead(watched):
    names = outage(watched)
    watched.clock.time += timedelta(minutes=5, seconds=15)
    watched.run(seconds=0)

    assert {spent(watched, name) for name in names[::10]} == {2}
    watched.tick()
    assert (watched.route()["breaker"], watched.route()["health"]) == ("closed", 0.05)


def test_holding_retries_does_not_silence_the_emergency(watched):
    outage(watched)
    watched.skip(seconds=240)

    assert watched.route()["breaker"] == "open"
    assert ("recovery_failure", "van_a", "emergency") in watched.alerts()


def test_status_and_a_payments_story_tell_of_the_outage(watched):
    name = outage(watched)[0]

    problems = status.read_status(watched.core).problems
    steps = timeline.of_payment(watched.core, views.find_payment(watched.core, name)).steps

    assert any(each.startswith("Alert provider_degraded at van_a: ") for each in problems)
    assert "its breaker is open" in steps[0].text
