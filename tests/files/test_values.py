from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from babel.numbers import format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from payments_worker.files import FileError
from payments_worker.files.amounts import Amounts
from payments_worker.files.times import Times

quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@pytest.mark.parametrize(
    "text",
    [
        "1234.5",
        "1234,50",
        "1,234.50",
        "1.234,50",
        "1\xa0234,50 €",
        "CHF 1'234.50",
        "US$1,234.5000",
        "1.23450E+03",
    ],
)
@pytest.mark.parametrize(("form", "sign"), [("{}", 1), ("-{}", -1)])
def test_amount_spellings(text, form, sign):
    assert Amounts().minor(form.format(text), 2, 1) == sign * 123450


@pytest.mark.parametrize("text", ["-0.5", "(0.50)", "0,50-", "\u22120.50", "$-.50", "($0.50)", "0.50 DR"])
def test_negative_spellings(text):
    assert Amounts().minor(text, 2, 1) == -50


@pytest.mark.parametrize(
    ("text", "exponent", "others", "expected"),
    [
        ("15,000", 0, [], 15000),
        ("1,234", 2, [], 123400),
        ("1.234", 3, [], 1234),
        ("1,234", 3, ["4,50"], 1234),
        ("1.234", 3, ["4,50"], 1234000),
        ("49.900", 2, ["4.50"], 4990),
        ("0,234", 3, [], 234),
    ],
)
def test_one_mark_before_three_digits_is_read_when_it_is_certain(text, exponent, others, expected):
    assert Amounts(column=lambda: others).minor(text, exponent, 1) == expected


@pytest.mark.parametrize(
    ("text", "exponent", "others"),
    [
        ("1,234", 3, []),
        ("49.900", 2, []),
        ("15.000", 0, []),
        ("1.234", 2, ["4.50"]),
        ("1.230", 2, ["4.5", "4,5"]),
    ],
)
def test_an_ambiguous_amount_names_the_line_and_the_setting(text, exponent, others):
    with pytest.raises(FileError, match=f"line 7: '{text}' .*`decimal_separator`"):
        Amounts(column=lambda: others).minor(text, exponent, 7)


def test_the_setting_decides_and_is_enforced():
    assert [Amounts(mark).minor("1,234", 3, 1) for mark in ",."] == [1234, 1234000]
    with pytest.raises(FileError, match="when `decimal_separator` is"):
        Amounts(".").minor("4,50", 2, 1)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "NaN",
        "1.2K",
        "5%",
        "1 2",
        "1,23,4",
        "--1",
        "(1",
        "1.23E+07",
        "9" * 99,
        "2026-01-02",
        "1500¹",
        "49.9²",
    ],
)
def test_what_is_no_amount_is_refused(text):
    with pytest.raises(FileError):
        Amounts().minor(text, 2, 1)


@quick
@given(st.integers(-(10**17), 10**17), st.sampled_from(["en_US", "de_DE", "fr_FR", "en_IN", "sv_SE"]))
def test_any_amount_survives_any_locale(minor, locale):
    text = format_decimal(Decimal(minor).scaleb(-2), "#,##,##0.00" if "IN" in locale else "#,##0.00", locale)
    assert Amounts().minor(text, 2, 1) == minor


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T05:05:00Z",
        "2026-03-14 14:05",
        "2026/3/14 14:05:00 GMT+9",
        "2026. 3. 14. 오후 2:05:00",
        "2026년 3월 14일 14:05 KST",
        "14.03.2026 06:05:00 CET",
        "3/14/26 2:05 PM",
        "Sat, 14 Mar 2026 01:35:00 -0330",
        "March 14, 2026 at 12:05 a.m. EST",
        "14-Mar-26 14:05",
        "20260314140500",
        "1773464700",
        "1773464700000",
        "46095.586805556",
    ],
)
def test_time_spellings(text):
    assert Times(timezone="Asia/Seoul").instant(text, 1) == datetime(2026, 3, 14, 5, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("01/02/2026", "set `date_order` to dmy or mdy"),
        ("2026-01-02 10:00", "set `timezone`"),
        *(
            (text, "not a date")
            for text in ("31/02/2026", "March 2026", "10:00", "7", "2026-01-02 10:00 CST")
        ),
    ],
)
def test_an_uncertain_time_is_refused(text, message):
    with pytest.raises(FileError, match=f"line 7: .*{message}"):
        Times().instant(text, 7)


def test_settings_and_a_zone_column_decide():
    assert Times("mdy", "UTC").instant("01/02/2026", 1).date() == date(2026, 1, 2)
    assert Times().instant("2026-07-01 10:00:00", 1, "CEST").hour == 8
    with pytest.raises(FileError, match="when `date_order` is mdy"):
        Times("mdy", "UTC").instant("13/02/2026", 1)


@quick
@given(st.lists(st.sampled_from([*"0129.,-/:+ (E²٣", "2026", "Mar", "PM", "UTC", "€", "9" * 9])).map("".join))
def test_any_text_gives_a_value_or_a_file_error(text):
    for read, kind in [
        (lambda: Amounts().minor(text, 2, 1), int),
        (lambda: Times(timezone="UTC").instant(text, 1), date),
    ]:
        try:
            result = read()
        except FileError as error:
            result = error
        assert isinstance(result, kind | FileError)


def test_a_dotted_date_is_day_first_unless_the_file_shows_otherwise():
    assert Times(timezone="UTC").instant("02.03.2026", 1).date() == date(2026, 3, 2)
    assert Times(None, "UTC", lambda: ["02.13.2026"]).instant("02.03.2026", 1).date() == date(2026, 2, 3)
