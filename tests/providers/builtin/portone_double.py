import hmac
import json
import re
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta

from payments_worker.domain.model import Kind
from payments_worker.providers.double import example_transaction
from tests.providers.builtin.support import Provider, parts, reply

API_KEY = "portone-double"
KEY = b"a webhook key for the double"
PAID_AT = "2027-01-02T03:00:00Z"


def error(status, kind, **fields):
    return reply(status, {"type": kind, "message": "오류", **fields})


def signed(webhook):
    body, now = json.dumps(webhook).encode(), str(int(time.time()))
    signature = b64encode(hmac.digest(KEY, f"msg_1.{now}.".encode() + body, "sha256")).decode()
    return {"webhook-id": "msg_1", "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}, body


class PortOneDouble(Provider):
    # It captures only a whole payment, which the contract suite does not try.
    operations = (Kind.REFUND, Kind.VOID)

    def __init__(self, **settings):
        defaults = {"api_key": API_KEY, "callback_secret": "whsec_" + b64encode(KEY).decode()}
        super().__init__("portone", defaults | settings)
        self.payments = {}
        self.cancel_status = "SUCCEEDED"
        self.captures = []
        # What the gateway behind PortOne takes as an id. KCP, for one, takes only letters and digits.
        self.legal_id = r".+"

    def transaction(self, reference, **changes):
        defaults = {"currency": "KRW", "idempotency_key": f"the-key-of-{reference}"}
        return example_transaction(reference, **defaults | changes)

    def stored_request(self, transaction):
        if transaction.kind is not Kind.CHARGE:
            return {"reason": "고객 요청"}
        return {"billingKey": "good", "orderName": "구독", "amount": {"taxFree": 0}}

    def approve_charge(self, transaction):
        return self.settle(self.open_window(transaction))

    def approve_operation(self, operation):
        body = {"amount": operation.amount_minor, "reason": f"고객 요청 [ref:{operation.id}]"}
        self.cancel(operation.original_transaction_id, body)

    def open_window(self, charge):
        """The customer has authenticated, on a channel with manual approval."""
        return self.add(charge.id, charge.amount_minor, charge.currency, status="READY")

    def settle(self, payment):
        payment.update(status="PAID", paidAt=PAID_AT, disputes=[])
        return payment

    def decline(self, transaction):
        self.open_window(transaction).update(status="FAILED", failure={"pgCode": "F113"})

    def leave_processing(self, transaction):
        self.open_window(transaction).update(status="PAY_PENDING")

    def give_back(self, charge, amount_minor):
        self.cancel(charge.id, {"amount": amount_minor, "reason": "고객 요청"})

    def dispute(self, charge):
        dispute = {"status": "UNRESOLVED", "reason": "사기", "createdAt": PAID_AT}
        self.payments[charge.id]["disputes"].append(dispute)
        return dispute

    def take_back(self, transaction):
        self.cancel(transaction.id, {"reason": "차지백"}, trigger="CHARGEBACK")

    def issue_account(self, charge, due_at):
        method = {"type": "PaymentMethodVirtualAccount", "expiredAt": due_at.isoformat()}
        self.open_window(charge).update(status="VIRTUAL_ACCOUNT_ISSUED", method=method)

    def deposit(self, charge):
        self.settle(self.payments[charge.id])

    def withdraw_deposit(self, charge):
        self.payments[charge.id].update(status="VIRTUAL_ACCOUNT_ISSUED", paidAt=None)

    def expire_account(self, charge):
        """Only the date shows it."""
        self.payments[charge.id]["method"]["expiredAt"] = (datetime.now(UTC) - timedelta(hours=2)).isoformat()

    def paid_minor(self, transaction):
        payment = self.payments.get(transaction.id)
        return self.left(payment, "SUCCEEDED") if payment and payment.get("paidAt") else 0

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
        act = {
            "billing-key": self.pay,
            "confirm": self.confirm,
            "capture": self.post_capture,
            "cancel": self.cancel,
            "virtual-account/close": self.close_account,
        }["/".join(action)]
        return self.once(key, lambda: act(payment_id, json.loads(request.body)))

    def pay(self, payment_id, body):
        if self.payments.get(payment_id, {}).get("status") == "PAID":
            return error(409, "ALREADY_PAID")
        if body["billingKey"] == "deleted":
            return error(409, "BILLING_KEY_ALREADY_DELETED")
        payment = self.add(payment_id, body["amount"]["total"], body["currency"], status="READY")
        if body["billingKey"] != "good" or not re.fullmatch(self.legal_id, payment_id):
            payment.update(status="FAILED", failure={"pgCode": "41"})
            return error(502, "PG_PROVIDER", pgCode="41")
        self.settle(payment)
        return reply(200, {"payment": {"pgTxId": "pg1", "paidAt": PAID_AT}})

    def confirm(self, payment_id, body):
        payment = self.payments[payment_id]
        if payment["status"] == "PAID":
            return error(409, "ALREADY_PAID")
        if body["paymentToken"] != "good":
            return error(400, "INVALID_PAYMENT_TOKEN")
        if body.get("totalAmount", payment["amount"]["total"]) != payment["amount"]["total"]:
            return error(409, "INFORMATION_MISMATCH")
        self.settle(payment)
        return reply(200, {"transaction": {"pgTxId": "pg1", "paidAt": PAID_AT}})

    def post_capture(self, payment_id, body):
        if self.payments[payment_id]["status"] != "PAID":
            return error(409, "PAYMENT_NOT_PAID")
        self.captures.append(payment_id)
        return reply(200, {})

    def close_account(self, payment_id, body):
        if self.payments[payment_id]["status"] != "VIRTUAL_ACCOUNT_ISSUED":
            return error(409, "PAYMENT_NOT_WAITING_FOR_DEPOSIT")
        self.payments[payment_id]["status"] = "CANCELLED"
        return reply(200, {"closedAt": PAID_AT})

    def cancel(self, payment_id, body, trigger="API"):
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
                "trigger": trigger,
            }
        )
        if self.cancel_status == "SUCCEEDED":
            payment["status"] = "PARTIAL_CANCELLED" if self.left(payment, "SUCCEEDED") else "CANCELLED"
        return reply(200, {"cancellation": cancellations[-1]})
