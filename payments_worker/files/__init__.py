"""Reads users' tables (CSV, TSV, XLSX, JSON Lines) as people save them, and writes exports.

    columns = [Column("transaction_id", ("Merchant Reference",), is_id=True), Column("amount")]
    table = Table(path, columns, ReadOptions(timezone="Asia/Seoul"))
    amounts = table.amounts("amount")
    for line, (transaction_id, amount) in table.rows():
        amount_minor = amounts.minor(amount, 2, line)

A fault can lie in the last row, so read to the end before committing anything that cannot be repeated.
"""

from payments_worker.files.model import Column, FileError, ReadOptions, label
from payments_worker.files.table import Table

__all__ = ["Column", "FileError", "ReadOptions", "Table", "label"]
