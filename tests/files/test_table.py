import tracemalloc
import zipfile
from datetime import date

import pytest
import xlsxwriter

from payments_worker.files import Column, FileError, ReadOptions, Table, label, table, text, workbook

COLUMNS = [
    Column("transaction_id", ("Merchant Reference", "거래번호"), is_id=True),
    Column("amount", ("금액",)),
    Column("currency", ("통화",)),
    Column("date", required=False),
]
HEADER = "transaction_id,amount,currency\n"
CLEAN = HEADER + "00123,1234.50,EUR\np_2:1,15000,KRW\n"
EXPECTED = [("00123", 123450), ("p_2:1", 15000)]
KOREAN = '1월 정산 내역\n거래번호,금액,통화\n00123,1234.50,EUR\np_2:1,"15,000원",KRW\n합 계,,\n'
GERMAN = "Übersicht März\r\ntransaction_id;amount;currency\r\n00123;1.234,50 €;EUR\r\np_2:1;15.000;KRW\r\n"


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "upload"
        if isinstance(content, dict):
            with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
                for name, rows in content.items():
                    sheet = book.add_worksheet(name)
                    for cell, row in rows.items():
                        sheet.write_row(cell, row)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def read(path, **options):
    source = Table(path, COLUMNS, ReadOptions(**options))
    amounts = source.amounts("amount")
    return [
        (transaction_id, amounts.minor(amount, {"KRW": 0, "KWD": 3}.get(label(currency), 2), line))
        for line, (transaction_id, amount, currency, *_) in source.rows()
    ]


def sheet(*rows):
    return {f"A{n}": row for n, row in enumerate([HEADER.strip().split(","), *rows], 1)}


SAVED_AS = {
    "clean": CLEAN,
    "bom": CLEAN.replace("transaction_id", '"transaction_id"').encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + KOREAN).encode("utf-16-be"),
    "cp949": KOREAN.encode("cp949"),
    "cp1252": GERMAN.encode("cp1252"),
    "utf-8 euro": CLEAN.replace("1234.50", "€1234.50"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "header spelling": CLEAN.replace("transaction_id,amount", " MERCHANT  reference , Amount"),
    "padding": HEADER + '="00123", "1,234.50", "EUR" \n p_2:1 ,15000, krw,\n',
    "titles and totals": f"Report, March\n\n{CLEAN},,\n---,---,---\nTotal (2),9,EUR\n,9,\nEnd of report\n",
    "joined": HEADER + "00123,1234.50,EUR\n\ufeffcurrency,transaction_id,amount\nKRW,p_2:1,15000\n",
    "json lines": '{"Transaction ID": "00123", "amount": 1234.5, "currency": "EUR"}\n\n'
    '{"currency": "KRW", "amount": 1.5e4, "transaction_id": "p_2:1", "date": null}',
    "workbook": {
        "Notes": {"A1": ["March"]},
        "Data": sheet(["00123", 1234.5, "EUR"], ["p_2:1", 15000, "KRW"], ["Total", 16234.5]),
    },
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_gives_the_clean_result_however_it_was_saved(save, form):
    assert read(save(SAVED_AS[form])) == EXPECTED


def test_a_legacy_encoding_that_first_shows_late_is_asked_for(save):
    content = HEADER + "p_1,1,KRW\n" * 8000 + "주문-1,1,KRW\n"
    assert read(save(content))[-1] == ("주문-1", 1)
    path = save(content.encode("cp949"))
    with pytest.raises(FileError, match="set `encoding`"):
        read(path)
    assert read(path, encoding="cp949")[-1] == ("주문-1", 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp949"])
def test_a_long_file_is_decoded_wherever_its_characters_fall(save, encoding):
    for shift in range(6):
        content = "x" * shift + "\n거래번호,금액,통화\n" + "주문번호주문번호1,1,KRW\n" * 3000
        assert set(read(save(content.encode(encoding)))) == {("주문번호주문번호1", 1)}


@pytest.mark.parametrize(("name", "encoding"), [("주문-3", "cp949"), ("ÄÖ-1", "cp1252")])
def test_an_id_that_two_encodings_read_differently_asks_for_the_encoding(save, name, encoding):
    path = save(f"{HEADER}{name},1,KRW\n".encode(encoding))
    with pytest.raises(FileError, match=r"line 2: .* fits the file too; set `encoding`"):
        read(path)
    assert read(path, encoding=encoding) == read(save(f"{HEADER}{name},1,KRW\n")) == [(name, 1)]


def formatted_ids(path, *formats):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes")
        data = book.add_worksheet("Data")
        data.write_row("B2", ["transaction_id", "amount", "currency"])
        for line, code in enumerate(formats, 3):
            data.write(line, 1, 42, book.add_format({"num_format": code}))
            data.write(line, 2, 5, book.add_format({"num_format": '0"원"'}))
            data.write(line, 3, "KRW")
    return path


def test_a_number_is_the_id_that_the_sheet_shows(tmp_path):
    path = formatted_ids(tmp_path / "ids.xlsx", "000000", "General", r"0_);[Red]\(0\)", "[Blue]0000_ ")
    assert read(path) == [("000042", 5), ("42", 5), ("42", 5), ("0042", 5)]
    for code in ('"INV-"0000', r"000\-0000"):
        with pytest.raises(FileError, match="line 4: '42' is a number that the sheet shows as something"):
            read(formatted_ids(path, code))


def test_an_encoding_can_be_named_and_is_then_enforced(save):
    path = save((HEADER + "注文-1,1,KRW\n").encode("shift_jis"))
    assert read(path, encoding="shift_jis") == [("注文-1", 1)]
    with pytest.raises(FileError, match="set `encoding`"):
        read(path, encoding="utf-8")


def test_rows_that_only_resemble_totals_are_kept(save):
    path = save("merchant," + HEADER + "Total,a,1,EUR\nShop,total-1,2,EUR\nShop,,3,EUR\n")
    assert read(path) == [("a", 100), ("total-1", 200), ("", 300)]


def test_lines_are_physical_and_progress_reaches_the_end(save):
    source = Table(save("Title\n" + HEADER + 'a1,1,"E\nUR"\n\nb2\nTotal,1\n'), COLUMNS)
    assert list(source.rows()) == [(3, ["a1", "1", "E\nUR", ""]), (6, ["b2", "", "", ""])]
    assert source.found == {"transaction_id", "amount", "currency"}
    assert (source.position, source.skipped) == (source.size, 1)


def test_a_workbooks_lines_are_its_row_numbers(save):
    path = save(
        {"S": {"C3": ["transaction_id", "amount", "currency", "date"], "C5": [7, 1, "EUR", date(2026, 1, 2)]}}
    )
    assert list(Table(path, COLUMNS).rows()) == [(5, ["7", "1", "EUR", "2026-01-02", "", ""])]


def test_a_workbooks_numbers_are_exact_whatever_the_separator(save):
    path = save({"S": sheet(["a", 1.234, "KWD"], ["b", 1.1 * 3, "EUR"], ["c", 19.99, "EUR"])})
    assert read(path, decimal_separator=",") == [("a", 1234), ("b", 330), ("c", 1999)]


def test_two_fitting_sheets_need_a_choice(save):
    path = save({"Jan": sheet(["a", 1, "EUR"]), "Feb": sheet(["b", 2, "EUR"])})
    with pytest.raises(FileError, match="set `sheet`"):
        read(path)
    assert read(path, sheet="Feb") == [("b", 200)]


def test_later_rows_settle_an_amount_and_a_date_order(save):
    path = save("transaction_id;amount;currency;date\na;1.230;EUR;01/02/2026\nb;4,50;EUR;13/02/2026\n")
    assert read(path) == [("a", 123000), ("b", 450)]
    assert Table(path, COLUMNS).times("date").instant("01/02/2026", 2, "UTC").date() == date(2026, 2, 1)


REFUSED = {
    "file is empty": "",
    "line 1: the header has no column '통화' or 'currency'": "transaction_id,amount\n",
    "line 1: 'amount' heads more than one": "amount," + HEADER,
    "line 4: '1.23E.15' is what a spreadsheet made": CLEAN + "1.23E+15,1,EUR\n",
    "line 2: .* is what a spreadsheet made": {"S": sheet([8816178952380553, 1, "EUR"])},
    "line 2: '2026-01-02' is what a spreadsheet made": {"S": sheet([date(2026, 1, 2), 1, "EUR"])},
    "line 2: .* invisible character": HEADER + "a\0,1,EUR\n",
    "line 2: the row has 4 cells": HEADER + "a1,49,90,EUR\n",
    "line 2: .*stray quote": HEADER + 'a1,1,"EUR\nb2,1,EUR\n',
    "line 4: '1,234' may have .* `decimal_separator`": CLEAN + 'a,"1,234",KWD\n',
    "line 1: each line must be": '{"transaction_id": "a"',
    "JSON array": '[{"transaction_id": "a"}]',
    "line 2: longer than the limit": HEADER + "x" * (text.LINE_LENGTH_MAX + 1),
    "longer than the limit": HEADER + '"a\nb",' * 200_000,
    "spans more than the limit": {"S": {"A1": ["a"], "Z1000000": ["b"]}},
    "workbook is damaged": b"PK\x03\x04 cut short",
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_uncertain_file_is_refused_with_its_cause(save, message):
    with pytest.raises(FileError, match=message):
        read(save(REFUSED[message]))


def test_files_past_the_size_limits_are_refused_unread(save, monkeypatch):
    path = save({"S": sheet()})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(2 << 20))
    monkeypatch.setattr(workbook, "UNPACKED_BYTES_MAX", 1 << 20)
    with pytest.raises(FileError, match="unpacks to more than the limit of 1 MiB"):
        read(path)
    monkeypatch.setattr(table, "FILE_BYTES_MAX", 100)
    with pytest.raises(FileError, match="larger than the limit"):
        read(path)


def test_bad_rows_can_be_collected_while_the_rest_are_read(save):
    path = save(
        '{"transaction_id": "a", "amount": {"x": 0.10}}\n[1]\n'
        '{"transaction_id": 1E+15}\n{"transaction_id": 7}'
    )
    bad = []
    rows = list(Table(path, COLUMNS).rows(bad.append))
    assert rows == [(1, ["a", '{"x": 0.10}', "", ""]), (4, ["7", "", "", ""])]
    assert [error.line for error in bad] == [2, 3]


def test_a_large_file_is_streamed_with_progress(save):
    source = Table(save(HEADER + f"p_1,1,{'x' * 500}\n" * 10_000), COLUMNS)
    tracemalloc.start()
    positions = {source.position for _ in source.rows()}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(positions) > 5
    assert peak < source.size / 10
