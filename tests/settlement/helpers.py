DAY = "2027-01-04"


def row(transaction_id, amount="49.90", status="SUCCESS", day=DAY, currency="EUR"):
    return f"{transaction_id},{amount},{currency},{status},{day}"
