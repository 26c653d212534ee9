from tests.support import config
from tests.support.waiting import wait_for


def test_an_outage_is_seen_eased_and_recovered_from(system, sandbox, sandbox_b, webhook):
    system.environment["no_proxy"] = "127.0.0.1"
    system.configure(
        providers={"van_a": config.provider(sandbox.url), "van_b": config.provider(sandbox_b.url)},
        alerts={
            "teams": {"ops": webhook.url("/ops")},
            "silent_after": "2s",
            "worker_silent": {"enabled": False},
        },
        health={"recover_over": "2s"},
        breaker={"probe_every": "300ms", "ramp": "1s"},
        schedule={"inquiry_delays": ["0s", "2s", "2s", "2s", "2s"]},
    ).start("api", "worker", "beat")

    def route():
        return system.request("GET", "/v1/routing").json()["providers"]["van_a"]

    def rules():
        return {each["rule"] for each in system.request("GET", "/v1/alerts").json()["alerts"]}

    names = [f"t{index}" for index in range(40)]
    for name in names:
        sandbox.seed(name, 4990, "EUR")
    sandbox.configure(outage="error")
    system.request("POST", "/v1/timeouts/batch", json=[system.fields(name) for name in names])

    # The first few failures degrade it, perhaps a look before the breaker has enough to open.
    wait_for(lambda: (route()["breaker"], route()["share"]) == ("open", 0), timeout=30)
    wait_for(lambda: "provider_degraded" in rules(), timeout=30)
    checkout = {"amount_minor": 100, "currency": "EUR", "method_fingerprint": "card"}
    assert system.request("POST", "/v1/payments/new/attempts", json=checkout).json()["provider"] == "van_b"

    sandbox.heal()
    for name in names:
        system.wait_for_state(name, "SUCCESS")
    assert [sandbox.standing(name) for name in names] == [1] * 40
    wait_for(lambda: "[RESOLVED] provider_degraded at van_a" in webhook.titles("/ops"), timeout=30)
    assert (route()["breaker"], route()["share"]) == ("closed", 0.5)
    assert webhook.titles("/ops").count("[FIRING] provider_degraded at van_a") == 1
    assert 'silent{name="payments.inquiry"} 0.0' in system.request("GET", "/metrics").text

    wait_for(lambda: "sweep_silent" not in rules(), timeout=30)
    system.kill("beat")
    system.kill("worker")
    wait_for(
        lambda: "sweep_silent" in rules() and webhook.titles("/ops")[-1] == "[FIRING] sweep_silent",
        timeout=30,
    )
