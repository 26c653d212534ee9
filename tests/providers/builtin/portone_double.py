import hmac
import json
import re
import time
from base64 import b64encode

from payments_worker.providers.double import example_transaction
from tests.providers.builtin.support import Provider, configured, parts, reply

API_KEY = "portone-double"
KEY = b"a webhook key for the double"


def error(status, kind, **fields):
    return reply(status, {"type": kind, "message": "오류", **fields})


def signed(webhook):
    body, now = json.dumps(webhook).encode(), str(int(time.time()))
    signature = b64encode(hmac.digest(KEY, f"msg_1.{now}.".encode() + body, "sha256")).decode()
    return {"webhook-id": "msg_1", "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}, body


class PortOneDouble(Provider):
    def __init__(self, **settings):
        defaults = {"api_key": API_KEY, "callback_secret": "whsec_" + b64encode(KEY).decode()}
        super().__init__(configured("portone", **defaults | settings))
        self.payments = {}
        self.cancel_status = "SUCCEEDED"

    def transaction(self, reference, **changes):
        defaults = {"currency": "KRW", "idempotency_key": f"the-key-of-{reference}"}
        return example_transaction(reference, **defaults | changes)

    def stored_request(self, transaction):
        return {"billingKey": "good", "orderName": "구독", "amount": {"taxFree": 0}}

    def approve(self, transaction):
        return self.add(transaction.id, transaction.amount_minor, transaction.currency, status="PAID")

    def decline(self, transaction):
        self.approve(transaction).update(status="FAILED", failure={"pgCode": "F113"})

    def leave_processing(self, transaction):
        self.approve(transaction).update(status="PAY_PENDING")

    def paid_minor(self, transaction):
        payment = self.payments.get(transaction.id)
        if not payment or payment["status"] in ("FAILED", "PAY_PENDING"):
            return 0
        return self.left(payment, "SUCCEEDED")

    def callback(self, transaction):
        return signed(
            {"type": "Transaction.Paid", "data": {"paymentId": transaction.id, "storeId": "store-1"}}
        )

    def left(self, payment, *statuses):
        cancels = payment.get("cancellations", ())
        return payment["amount"]["total"] - sum(c["totalAmount"] for c in cancels if c["status"] in statuses)

    def add(self, payment_id, total, currency, **fields):
        self.payments[payment_id] = {
            "id": payment_id,
            "transactionId": f"tx{len(self.payments)}",
            "amount": {"total": total},
            "currency": currency,
            "channel": {"type": "LIVE"},
            **fields,
        }
        return self.payments[payment_id]

    def handle(self, request):
        self.requests.append(request)
        if request.headers.get("Authorization") != f"PortOne {API_KEY}":
            return error(401, "UNAUTHORIZED")
        (_, payment_id, *action), _ = parts(request)
        if request.method == "GET":
            payment = self.payments.get(payment_id)
            return reply(200, payment) if payment else error(404, "PAYMENT_NOT_FOUND")
        key = request.headers["Idempotency-Key"]
        if not re.fullmatch(r'"[^"]{16,256}"', key):
            return error(400, "INVALID_REQUEST")
        act = {"billing-key": self.pay, "cancel": self.cancel}[action[0]]
        return self.once(key, lambda: act(payment_id, json.loads(request.body)))

    def pay(self, payment_id, body):
        if self.payments.get(payment_id, {}).get("status") == "PAID":
            return error(409, "ALREADY_PAID")
        if body["billingKey"] == "deleted":
            return error(409, "BILLING_KEY_ALREADY_DELETED")
        payment = self.add(payment_id, body["amount"]["total"], body["currency"], status="PAID")
        if body["billingKey"] != "good":
            payment.update(status="FAILED", failure={"pgCode": "41"})
            return error(502, "PG_PROVIDER", pgCode="41")
        return reply(200, {"payment": {"pgTxId": "pg1", "paidAt": "2027-01-02T03:00:00Z"}})

    def cancel(self, payment_id, body):
        payment = self.payments[payment_id]
        if payment["status"] == "CANCELLED":
            return error(409, "PAYMENT_ALREADY_CANCELLED")
        if payment["status"] not in ("PAID", "PARTIAL_CANCELLED"):
            return error(409, "PAYMENT_NOT_PAID")
        left = self.left(payment, "SUCCEEDED", "REQUESTED")
        if body.get("amount", left) > left:
            return error(409, "CANCEL_AMOUNT_EXCEEDS_CANCELLABLE_AMOUNT")
        cancellations = payment.setdefault("cancellations", [])
        cancellations.append(
            {
                "id": f"cancel{len(cancellations)}",
                "status": self.cancel_status,
                "totalAmount": body.get("amount", left),
                "reason": body["reason"],
            }
        )
        if self.cancel_status == "SUCCEEDED":
            payment["status"] = "PARTIAL_CANCELLED" if self.left(payment, "SUCCEEDED") else "CANCELLED"
        return reply(200, {"cancellation": cancellations[-1]})
