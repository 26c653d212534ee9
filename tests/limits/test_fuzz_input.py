"""Whatever users type or send gives a documented error, or a value that the database takes."""

import json
from contextlib import suppress
from datetime import timedelta
from itertools import count

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import ValidationError

from payments_worker.files import Column, FileError, ReadOptions, Table
from payments_worker.files.amounts import Amounts
from payments_worker.files.times import Times
from payments_worker.services.forms import BadInput
from payments_worker.services.operating.filters import read_filter
from payments_worker.settings.provider import ProviderSettings
from payments_worker.settings.values import parse_duration
from payments_worker.store import search
from tests.limits.fuzzing import damaged, spliced, text, tries, values

times = spliced(
    *("2027-01-02", "0001-01-01", "9999-12-31", "2000-01-01", "01/02/2027", "2 Jan 2027", "20270102", "-W01"),
    *(
        "T",
        "00:00",
        "23:59:60",
        "24:00:00",
        ".",
        ":",
        "Z",
        "+23:59",
        "-23:59",
        " KST",
        " PM",
        "h",
        "d",
        "now",
    ),
)
REPORT = {
    "payment_id": "p",
    "kind": "charge",
    "order_id": "o",
    "idempotency_key": "k",
    "duration_ms": 20_000,
    "lookup": {"day": "1"},
    "metadata": {"cart": [1, {"sku": "a"}], "note": "n", "total": 1.5},
    "request": {"card": "tok", "amount": 1},
    "alternate_requests": {"van_b": {"card": "tok"}},
}


@tries(100)
@given(spliced("ms", "s", "m", "h", "d", ".", "-", "e", "999999999") | values)
def test_a_duration_is_in_range_or_refused(value):
    with suppress(ValueError):
        assert timedelta() <= parse_duration(value) <= timedelta(days=3660)


@tries(60)
@given(spliced("/s", "/m", "/h", "1", "-"))
@example("9" * 5000 + "/s")
@example("9" * 400 + "/s")
def test_a_rate_is_usable_or_refused(rate):
    with suppress(ValidationError):
        calls, seconds = ProviderSettings(base_url="http://van", rate_limit=rate).calls_per_window
        assert 0 < calls / seconds < 2**53


def test_a_damaged_report_is_refused_or_is_stored_and_settled(world):
    numbers, statuses = count(), set()
    good = world.fields("t", **REPORT)

    @tries(80)
    @given(damaged(good) | times.map(lambda time: good | {"sent_at": time}))
    @example(good | {"amount_minor": 0})
    def post(fields):
        name = f"t{next(numbers)}"
        fields = fields | {
            key: name for key in ("transaction_id", "payment_id") if fields.get(key) in ("t", "p")
        }
        response = world.api.post("/v1/timeouts", content=json.dumps(fields))
        statuses.add(response.status_code)
        assert response.status_code in (200, 202, 409, 422), response.text
        if response.status_code == 202:
            stored = response.json()["transaction_id"]
            told = world.transaction(stored)
            money = {"amount_minor": told.amount_minor, "currency": told.currency}
            assert world.callback(stored, "SUCCESS", **money).status_code == 200
            assert world.state(stored) != "TIMEOUT"

    post()
    assert {202, 422} <= statuses
    assert world.api.get("/v1/events").json()["events"]


@pytest.mark.parametrize("value", ["\\u0000", 10**400, 2**64, 1e308, 5e-324, "\u2028😀"], ids=range(6))
def test_awkward_metadata_comes_back_as_it_was_sent(world, value):
    assert world.report("t", metadata={"v": value}).verdict == "accepted"
    world.callback("t", "SUCCESS")

    assert world.api.get("/v1/transactions/t").json()["metadata"] == {"v": value}


def test_damaged_attempts_and_evidence_are_refused_or_stored(world):
    numbers = count()
    money = {"amount_minor": 4990, "currency": "EUR", "provider": "van_a"}
    attempt = money | {"method_fingerprint": "c", "metadata": {"a": 1}, "renewal": True, "kind": "charge"}
    evidence = money | {"status": "FAILED", "code": "05", "advice_code": "03", "provider_reference": "r"}

    @tries(30)
    @given(damaged(attempt), damaged(evidence))
    def post(attempt, evidence):
        name = f"p{next(numbers)}"
        opened = world.api.post(f"/v1/payments/{name}/attempts", content=json.dumps(attempt))
        names = {"transaction_id": f"{name}:1", "payment_id": name}
        told = world.api.post("/v1/evidence", content=json.dumps(names | evidence))
        assert (opened.status_code in (201, 409, 422), told.status_code in (202, 409, 422)) == (True, True)

    post()


def test_any_cursor_or_limit_gives_a_page_or_a_refusal(world):
    @tries(40)
    @given(st.sampled_from(["events", "cases"]), st.sampled_from(["after", "limit"]), spliced("-", "9" * 18))
    def get(feed, name, value):
        response = world.api.get(f"/v1/{feed}", params={name: value.replace("\ud800", "")})
        assert response.status_code in (200, 409, 422)

    get()


def test_any_filter_is_searched_for_or_refused(world):
    names = st.sampled_from(["since", "until", "unresolved_as_of", "provider", "state", "reference"])

    @tries(100)
    @given(st.dictionaries(names, times | text, max_size=2))
    def look(fields):
        with suppress(BadInput):
            assert search.count(world.core.database, read_filter(world.core, **fields)) == 0

    look()


@tries(100)
@given(spliced(",", ".", "-", "(", ")", "€", "EUR", "E+", "e", "CR", "\xa0"), st.sampled_from([0, 2, 3]))
def test_an_amount_is_whole_minor_units_or_is_refused(cell, exponent):
    with suppress(FileError):
        assert type(Amounts(None, lambda: iter([cell]), False).minor(cell, exponent, 1)) is int


@tries(150)
@given(times, st.sampled_from([None, "Asia/Seoul", "America/Adak"]), st.just("") | text)
def test_a_time_has_a_zone_or_is_refused(cell, timezone, zone):
    reader = Times(None, timezone, lambda: iter([cell]))
    with suppress(FileError):
        assert reader.instant(cell, 1, zone).utcoffset() == timedelta()


def test_any_file_gives_whole_rows_or_is_refused(tmp_path):
    starts = [
        b"",
        b"id,amount\n",
        b"id;amount\r\n",
        b'{"id":"a","amount":1}\n',
        b"PK\x03\x04",
        b"\xff\xfe",
        b"sep=",
    ]
    pieces = [
        b"a",
        b"1",
        b",",
        b";",
        b'"',
        b"\n",
        b"\r",
        b"\x00",
        b"\xff",
        b'{"id":',
        b'"\\ud800"',
        b"}",
        b"[" * 5000,
    ]
    piece = st.sampled_from(pieces) | st.binary(max_size=4)

    @tries(100)
    @given(st.sampled_from(starts), st.lists(piece, max_size=12), st.sampled_from(["csv", "jsonl", "xlsx"]))
    def read(start, rest, suffix):
        path = tmp_path / f"table.{suffix}"
        path.write_bytes(start + b"".join(rest))
        with suppress(FileError):
            table = Table(path, [Column("id", is_id=True), Column("amount")], ReadOptions())
            assert all(len(cells) == 2 for _, cells in table.rows(lambda _: None))

    read()
