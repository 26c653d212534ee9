"""What the pages show, and what they must not."""

import html
import re
from dataclasses import replace
from datetime import timedelta

import pytest

from payments_worker.console import paging
from payments_worker.console.formats import duration
from payments_worker.domain.model import State
from payments_worker.runtime.redis_link import RedisLink
from payments_worker.services.monitoring import watch
from payments_worker.services.operating import operators
from tests.console.visitors import PAGES, Visitor, leave_unknown, let_pass, reconcile_file, text_of
from tests.support import config
from tests.support.servers import execute

MARKUP = "<b x='y\">{{7*7}}&amp;/../?#"


def listed(response):
    return [
        html.unescape(each)
        for each in re.findall(r'href="/console/payment\?id=[^"]*" title="([^"]*)"', response.text)
    ]


def all_pages(visitor, path, **query):
    response = visitor.get(path, **query)
    rows = listed(response)
    while onward := re.search(r'rel="next" href="([^"]*)"', response.text):
        response = visitor.client.get(html.unescape(onward[1]))
        rows += listed(response)
    return rows


def test_empty_pages_say_so_and_load_nothing_from_elsewhere(operator):
    for path in [*PAGES, "/login", "/nowhere"]:
        response = operator.get(path)
        assert response.status_code == (404 if path == "/nowhere" else 200)
        assert response.headers["content-security-policy"].startswith("default-src 'none';")
        assert response.headers["cache-control"] == "no-store"
        assert set(re.findall(r'(?:src|href)="(\w*:?//[^"]*)"', response.text)) <= {"http://127.0.0.1:5555"}
    assert "No open cases" in text_of(operator.get("/cases"))


def test_the_overview_shows_money_at_stake_by_currency(world, operator):
    leave_unknown(world, ["t1", "t2"])
    leave_unknown(world, ["t3"], provider="van_b", amount_minor=125_000, currency="KRW")
    let_pass(world, minutes=11)

    for period in ("1h", "24h", "3d"):
        response = operator.get("/", period=period)
        assert "Money at stake 99.80 EUR 125,000 KRW Open transactions 3 oldest 11 min ago" in text_of(
            response
        )
        assert 'aria-label="Timeouts"' in response.text


def test_any_reference_leads_to_its_payment(world, operator):
    world.report("t1", payment_id="p1", order_id="o1", merchant_id="m1", provider_reference="r1")

    for reference in ("t1", "p1", " o1 ", "r1"):
        assert operator.get("/search", q=reference).headers["location"] == "/console/payment?id=p1"
    assert operator.get("/search", q="m1").headers["location"] == "/console/search?merchant=m1"
    assert "No transaction matches" in text_of(operator.get("/search", q="t"))


def test_a_time_filter_takes_an_instant_or_an_age(world, operator):
    leave_unknown(world, ["old"])
    let_pass(world, minutes=180)
    leave_unknown(world, ["new"])

    for since in ("2h", f"{world.clock.time:%Y-%m-%d %H:%M}"):
        assert listed(operator.get("/search", since=since)) == ["new"]


def test_the_link_to_flower_can_be_set(make_world):
    visitor = Visitor(make_world(flower={"url": "https://flower.example"})).signed_in(config.VIEWER)

    assert 'href="https://flower.example' in visitor.get("/").text


def test_paging_keeps_the_filters_and_shows_each_row_once(world, operator, tmp_path):
    ids = [f"a+{each:03}" for each in range(120)]
    leave_unknown(world, ids)
    leave_unknown(world, ["b1"], provider="van_b")
    let_pass(world, minutes=11)
    reconcile_file(world, tmp_path, [f"{each},1.00,EUR,settled" for each in ids])

    assert all_pages(operator, "/search", provider="van_a", since="1h") == ids[::-1]
    assert all_pages(operator, "/focused", provider="van_a") == ids[::-1]
    assert sorted(all_pages(operator, "/cases", provider="van_a", case="focused")) == ids
    assert all_pages(operator, "/run", id=1, kind="amount_mismatch") == ids


def test_a_rare_state_is_found_by_paging_back_in_bounded_steps(world, operator, monkeypatch):
    monkeypatch.setattr(paging, "LOOKED_AT_MAX", 5)
    for day in range(4):
        leave_unknown(world, [f"{day}-{each}" for each in range(4)])
        world.clock.time += timedelta(hours=1)
    operators.resolve(world.core, ["0-1", "2-0"], State.REVERSED, "oncall", "by phone")

    assert "This page searched back to" in text_of(operator.get("/search", state="REVERSED"))
    assert all_pages(operator, "/search", state="REVERSED") == ["2-0", "0-1"]
    assert all_pages(operator, "/search", state="REVERSED", since="3h") == ["2-0"]
    assert len(all_pages(operator, "/search", provider="van_a")) == 16


def test_firing_alerts_lead_to_what_they_are_about(world, operator):
    leave_unknown(world, ["t1"])
    let_pass(world, minutes=11)
    watch.watch(world.core)

    lead = re.search(r'href="([^"]*)"><b>Recovery failure</b> at van_a', operator.get("/").text)

    assert listed(operator.client.get(html.unescape(lead[1]))) == ["t1"]


def test_users_text_stays_text_and_secrets_stay_out(world, operator, tmp_path):
    fields = dict.fromkeys(["payment_id", "merchant_id", "order_id", "provider_reference"], MARKUP)
    leave_unknown(world, [MARKUP], lookup={MARKUP: MARKUP}, request={"card": "planted-card"}, **fields)
    let_pass(world, minutes=11)
    reconcile_file(world, tmp_path, [f"{MARKUP},1.00,EUR,settled"], name="<b x.csv")
    operator.post("/mode", name="van_a", mode="observe", reason=MARKUP)
    preview = operator.post(
        "/preview", verb="FAILED", ticked=MARKUP, reason=MARKUP, back=f"/console/?{MARKUP}"
    )

    pages = [operator.get(path) for path in PAGES[1:]] + [
        operator.get("/search", q=MARKUP, merchant=MARKUP),
        operator.get("/search", provider=MARKUP),
        operator.get("/run", id=1),
        operator.post("/preview", verb="close", scope="all", case="focused", reason=MARKUP),
        preview,
        operator.confirm(preview),
        operator.get("/payment", id=MARKUP),
    ]

    assert world.state(MARKUP) == "FAILED"
    for page in pages:
        assert "&lt;b x" in page.text, page.url
        for forbidden in ("<b x", "planted-card", config.OPERATOR, config.CALLBACK_SECRET):
            assert forbidden not in page.text


def test_a_bad_address_gets_a_page_that_names_the_fault(operator):
    for path, query, status, cause in [
        ("/search", {"q": "a\x00b"}, 422, "control character"),
        ("/search", {"since": "yesterday"}, 422, "since: write a time"),
        ("/search", {"after": "0001-01-01T00:00:00+23:00_x"}, 422, "after"),
        ("/search", {"provider": "van_z"}, 422, "van_z"),
        ("/cases", {"after": "9" * 30}, 422, "after"),
        ("/payment", {"id": "nothing"}, 404, "no payment with that id"),
        ("/provider", {"name": "van_z"}, 404, "No provider"),
        ("/run", {"id": 2**62}, 404, "no settlement run"),
    ]:
        response = operator.get(path, **query)
        assert (response.status_code, cause in text_of(response)) == (status, True), text_of(response)


def test_a_clear_page_while_postgresql_is_away(world, operator, postgres_server, database_url):
    name = database_url.rpartition("/")[2]
    execute(postgres_server.url, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    world.core.database.close()

    for response in [*map(operator.get, PAGES), operator.post("/redrive", ticked="t1")]:
        assert response.status_code == 503
        assert "PostgreSQL is away" in text_of(response)

    execute(postgres_server.url, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert operator.get("/").status_code == 200


def test_the_console_works_while_redis_refuses_us(world, redis_url):
    leave_unknown(world, ["t1"])
    world.core = replace(world.core, redis=RedisLink(redis_url.rsplit("/", 1)[0] + "/9999"))
    operator = Visitor(world).signed_in(config.OPERATOR)

    assert "Redis does not answer" in text_of(operator.get("/"))
    operator.confirm(operator.post("/preview", verb="FAILED", ticked="t1", reason="by phone"))
    assert world.state("t1") == "FAILED"
    assert [operator.sign_in("wrong").status_code for _ in range(20)][-2:] == [401, 429]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0.25, "250 ms"),
        (59.9, "59 s"),
        (60, "1 min"),
        (95, "1 min 35 s"),
        (660, "11 min"),
        (90_000, "1 d 1 h"),
    ],
)
def test_durations_are_short(seconds, text):
    assert duration(seconds) == text
