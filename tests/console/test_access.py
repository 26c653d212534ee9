"""Who gets in, for how long, and what they may do."""

from datetime import timedelta

from payments_worker.console import actions, holds, login, overview, payments, providers, queues, settlement
from payments_worker.console.visit import SESSION_COOKIE
from tests.console.visitors import PAGES, Visitor, leave_unknown, text_of
from tests.support import config

ROUTES = [
    each
    for part in (overview, payments, queues, actions, settlement, providers, holds)
    for each in part.ROUTES
]
ACTIONS = [each.path for each in ROUTES if "POST" in each.methods]


def with_cookie_of(visitor, world):
    """The same browser, reaching another API process."""
    other = Visitor(world)
    other.client.cookies.set(SESSION_COOKIE, visitor.client.cookies[SESSION_COOKIE])
    return other


def test_every_route_needs_a_session(world):
    stranger = Visitor(world)
    stranger.client.cookies.set(SESSION_COOKIE, "made.up")

    for route in ROUTES:
        if route.path in ACTIONS:
            assert stranger.post(route.path).status_code == 401
        else:
            assert stranger.get(route.path).headers["location"].startswith("/console/login?next=")
    assert stranger.client.get("/").headers["location"] == "/console/"
    assert not [each for each in stranger.client.get("/openapi.json").json()["paths"] if "console" in each]


def test_only_operators_and_viewers_sign_in(world):
    visitor = Visitor(world)

    for token in (config.GATEWAY, "wrong-token", "\x00é"):
        refusal = visitor.sign_in(token)
        assert refusal.status_code == 401
        assert token not in refusal.text
    assert SESSION_COOKIE not in visitor.client.cookies


def test_a_viewer_sees_everything_and_changes_nothing(world, viewer):
    leave_unknown(world, ["t1"])

    pages = [viewer.get(path) for path in PAGES] + [viewer.get("/payment", id="t1")]

    assert {page.status_code for page in pages} == {200}
    assert [page.text.count('method="post"') for page in pages if "Preview" in page.text] == []
    assert {viewer.post(path, verb="FAILED", ticked="t1", reason="x").status_code for path in ACTIONS} == {
        403
    }


def test_a_form_from_elsewhere_is_refused(world, operator, viewer):
    for path in [*ACTIONS, "/logout"]:
        assert operator.post(path, csrf="").status_code == 403
        assert operator.post(path, csrf=viewer.csrf).status_code == 403
        assert operator.post(path, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert Visitor(world).post("/login", csrf="", token=config.OPERATOR).status_code == 403
    assert Visitor(world).sign_in(config.OPERATOR, csrf="guess").status_code == 403


def test_a_session_works_in_every_process_until_its_token_is_removed(make_world):
    before = make_world(tokens={"operator": {"oncall": ["new-token", config.OPERATOR]}})
    visitor = Visitor(before).signed_in(config.OPERATOR)
    key_rotated = make_world(secret_key=["a newer key", config.BASE["secret_key"]])
    token_removed = make_world(tokens={"operator": {"oncall": "new-token"}})

    assert with_cookie_of(visitor, key_rotated).get("/cases").status_code == 200
    assert with_cookie_of(visitor, token_removed).get("/cases").status_code == 303


def test_a_session_ends_at_sign_out_or_after_twelve_hours(world, operator, viewer):
    copy = with_cookie_of(operator, world)
    operator.post("/logout")
    assert operator.get("/cases").status_code == copy.get("/cases").status_code == 303

    world.clock.time += timedelta(hours=11, minutes=59)
    assert viewer.get("/cases").status_code == 200
    world.clock.time += timedelta(minutes=1)
    assert viewer.get("/cases").status_code == 303


def test_the_cookie_is_secure_wherever_there_is_tls(world):
    def flags(headers=None, **options):
        cookie = Visitor(world, **options).sign_in(config.OPERATOR, headers).headers["set-cookie"]
        assert config.OPERATOR not in cookie
        return set(cookie.split("; ")[1:])

    plain = {"HttpOnly", "Max-Age=43200", "Path=/console", "SameSite=lax"}
    assert flags() == plain
    assert flags(base_url="https://testserver") == plain | {"Secure"}
    assert flags({"X-Forwarded-Proto": "https"}) == plain | {"Secure"}
    assert flags({"Origin": "https://testserver"}) == plain | {"Secure"}


def test_tries_are_limited_over_all_processes(world):
    processes = [Visitor(world), Visitor(world)]

    statuses = {processes[each % 2].sign_in("wrong").status_code for each in range(login.TRIES.amount)}
    refusal = processes[0].sign_in(config.OPERATOR)

    assert statuses == {401}
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "60")
    assert "Wait a minute" in text_of(refusal)
    assert Visitor(world, client=("192.0.2.7", 1)).sign_in(config.OPERATOR).status_code == 303


def test_signing_in_leads_only_into_the_console(world):
    visitor = Visitor(world)

    def destination(wanted):
        return visitor.sign_in(config.VIEWER, next=wanted).headers["location"]

    assert destination("/console/search?q=a.b%2Fc") == "/console/search?q=a.b%2Fc"
    for wanted in (
        "https://other.example",
        "//other.example",
        "/\\other.example",
        "/console/../..//other.example",
        "/console/%2e%2e/v1/cases",
        "/console/\r\nSet-Cookie: a=b",
    ):
        assert destination(wanted) == "/console/"


def test_the_api_command_serves_the_console_at_its_root(system):
    system.configure().start("api")

    landing = system.http.get(system.url)

    assert landing.url.startswith(f"{system.url}/console/login")
    assert system.http.get(f"{system.url}/console/static/console.css").status_code == 200
