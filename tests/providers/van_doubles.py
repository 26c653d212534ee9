"""Stand-ins for the two Korean VANs, which find a transfer by its date and sequence number."""

import json
from urllib.parse import parse_qs, urlsplit

from payments_worker.domain.model import Kind
from payments_worker.providers.contract import Double, example_transaction
from tests.providers.mapped import reply


class Van(Double):
    tells_not_found = tells_decline = False

    def __init__(self):
        self.ledger = {}
        self.numbers = {}

    def transaction(self, reference):
        number = self.numbers.setdefault(reference, len(self.numbers) + 1)
        return example_transaction(reference, kind=Kind.TRANSFER, currency="KRW", lookup=self.lookup(number))

    def enter(self, transaction, code):
        self.ledger["20270102", self.numbers[transaction.id]] = (code, transaction.amount_minor)

    def approve(self, transaction):
        self.enter(transaction, "0000")

    def decline(self, transaction):
        self.enter(transaction, "0031")

    def leave_processing(self, transaction):
        self.enter(transaction, "0011")

    def paid_minor(self, transaction):
        code, amount = self.ledger.get(("20270102", self.numbers[transaction.id]), (None, 0))
        return amount if code == "0000" else 0


class Dozn(Van):
    echoes_reference = False

    def lookup(self, number):
        return {"telegram_no": f"{number:06}", "tr_dt": "20270102"}

    def handle(self, request):
        if (request.method, urlsplit(request.url).path) != ("POST", "/api/rt/v1/transfer/check"):
            return reply(b"", 404)
        asked = json.loads(request.body)
        if (asked["api_key"], asked["org_code"]) != ("dozn-key", "10000262"):
            return reply({"status": 400, "error_code": "AUTH"}, 400)
        code, amount = self.ledger.get((asked["tr_dt"], asked["org_telegram_no"]), ("NONE", 0))
        if code != "0000":
            return reply({"status": 400, "error_code": code, "error_message": "오류"})
        return reply({"status": 200, "natv_tr_no": "N1", "transfer_at": "20270102235958", "amount": amount})


class Hyphen(Van):
    tells_processing = False

    def lookup(self, number):
        bank = {"comp_code": "ACME0001", "bank_code": "004", "in_account_no": f"110{number}"}
        return {"seq_no": str(number), "inquiry_seq_no": str(900000 + number), "date": "20270102", **bank}

    def handle(self, request):
        if urlsplit(request.url).path != "/ksnet/rfb/retail/inquiry/transfer":
            return reply(b"", 404)
        envelope = json.loads(parse_qs(request.body.decode())["JSONData"][0])
        [asked] = envelope["reqdata"]
        number = int(asked["oriSeqNo"])
        found = self.ledger.get((asked["inquiryDate"], number))
        if envelope["ekey"] != "e+&=" or len(asked["oriSeqNo"]) != 6 or not found:
            return reply({"successYn": "N", "replyCode": "KS01", "resultCode": "0000"})
        transfer = {"resultCode": found[0], "amount": f"{found[1]:013}", "inAccountNo": f"110{number}"}
        return reply({"successYn": "Y", "replyCode": "0000", **transfer})
