"""Payments whose true values are known, and the many ways in which people save them as a table."""

import csv
import io
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import xlsxwriter
from hypothesis import strategies as st

from tests.limits.fuzzing import spliced, text

# It has no summer time, so each of its local times is one moment.
ZONE = ZoneInfo("Asia/Seoul")
DECIMALS = {"EUR": 2, "KRW": 0, "KWD": 3}
TIME_FORMATS = (
    "%Y-%m-%dT%H:%M:%S%z",
    "%Y-%m-%d %H:%M:%S",
    "%Y%m%d%H%M%S",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d.%m.%Y %H:%M:%S",
    "%y-%m-%d %H:%M:%S",
    "%Y. %m. %d. %H:%M:%S KST",
    "%d %b %Y %H:%M:%S",
    "%b %d, %Y at %I:%M:%S %p GMT+9",
    "%a, %d %b %Y %H:%M:%S %z",
)


@dataclass
class Paid:
    id: str
    amount_minor: int
    currency: str
    at: datetime


payments = st.lists(
    st.builds(
        Paid,
        st.builds(
            "{}{}".format, st.sampled_from(["t", "00", "a,b;", 'q"', "p 1:", "a|"]), st.integers(0, 99)
        ),
        st.integers(1, 10**13) | st.integers(1, 9999).map(lambda number: number * 1000),
        st.sampled_from(list(DECIMALS)),
        st.integers(1_700_000_000, 1_798_000_000).map(lambda second: datetime.fromtimestamp(second, UTC)),
    ),
    min_size=1,
    max_size=4,
    unique_by=lambda paid: paid.id,
)

bad_cells = text | spliced(
    *(",", ".", "-", "(", ")", "€", "EUR", "E+", "e", "\xa0", '"', "=", "{", "Total", "refund", "\r"),
    *("2027-01-02", "1970-01-01", "01/02/27", "2 Jan", "T", " 00:00", ":", "Z", "+23:59", "-99", "Asia/"),
)


@st.composite
def cells(draw, listed):
    """Each payment's id, amount, currency and time, as one locale writes them."""
    group, point = draw(
        st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", ".")])
    )
    around = draw(st.sampled_from(["{0}", "{0}", " {0} ", "{0} {1}", "{1} {0}", "+{0}"]))
    time_format, is_trimmed = draw(st.sampled_from(TIME_FORMATS)), draw(st.booleans())

    def amount(paid):
        major = Decimal(paid.amount_minor).scaleb(-DECIMALS[paid.currency])
        # With three decimals to spare, nothing could tell a trimmed 1.000 from one dinar.
        major = major.normalize() if is_trimmed and paid.currency != "KWD" else major
        return around.format(f"{major:,f}".translate({44: group, 46: point}), paid.currency)

    return [
        [each.id, amount(each), each.currency, f"{each.at.astimezone(ZONE):{time_format}}"] for each in listed
    ]


@st.composite
def saved(draw, header, rows):
    """The bytes of a file."""
    kind = draw(st.sampled_from([",", ",", ";", "\t", "|", "jsonl", "xlsx"]))
    if kind == "jsonl":
        return "\n".join(json.dumps(dict(zip(header, row, strict=True))) for row in rows).encode()
    order = draw(st.permutations(range(len(header))))
    table = [[row[at] for at in order] for row in [header, *rows]]
    table = draw(st.sampled_from([[], [["Daily report"], []]])) + table
    if kind == "xlsx":
        out = io.BytesIO()
        with xlsxwriter.Workbook(out, {"in_memory": True}) as book:
            sheet = book.add_worksheet()
            for line, row in enumerate(table):
                for column, cell in enumerate(row):
                    sheet.write_string(line, column, cell.encode(errors="replace").decode())
        return out.getvalue()
    out = io.StringIO()
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    csv.writer(out, delimiter=kind, quoting=quoting).writerows(table)
    return out.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])), "replace")


@st.composite
def corrupted(draw, content):
    """With a few bytes replaced, as by a bad copy, or cut short."""
    at = draw(st.integers(0, len(content)))
    junk = draw(
        st.sampled_from([b"", b'"', b"\n", b"\r", b"\x00", b"\xff", b",", b"\\"]) | st.binary(max_size=3)
    )
    return content[:at] + junk + content[at + draw(st.sampled_from([0, 1, len(junk), len(content)])) :]
