import json
from base64 import b64encode
from decimal import Decimal

from payments_worker.domain.model import Kind
from payments_worker.providers.double import example_transaction
from tests.providers.builtin.support import Provider, parts, reply

API_KEY = "test_sk_double"
DAY = "2027-01-02"


def error(status, code):
    return reply(status, {"code": code, "message": "오류가 발생했습니다."})


def major(transaction):
    return transaction.amount_minor if transaction.currency == "KRW" else transaction.amount_minor / 100


class TossDouble(Provider):
    operations = (Kind.REFUND, Kind.VOID)

    def __init__(self, **settings):
        super().__init__("toss", {"api_key": API_KEY} | settings)
        self.payments = {}
        self.settlements = []
        self.cancel_status = "DONE"

    def transaction(self, reference, **changes):
        return example_transaction(reference, **{"currency": "KRW"} | changes)

    def stored_request(self, transaction):
        if transaction.kind is not Kind.CHARGE:
            return {"cancelReason": "고객 요청"}
        return {"billingKey": "bk/good=", "customerKey": "customer-1", "orderName": "구독"}

    def approve_charge(self, transaction):
        return self.settle(self.add(transaction.id, major(transaction), transaction.currency))

    def approve_operation(self, operation):
        body = {"cancelAmount": major(operation), "cancelReason": f"고객 요청 [ref:{operation.id}]"}
        self.cancel(self.payments[operation.original_transaction_id], body)

    def naming(self, charge):
        return {"payment_key": self.payments[charge.id]["paymentKey"]}

    def give_back(self, charge, amount_minor):
        self.cancel(self.payments[charge.id], {"cancelAmount": amount_minor, "cancelReason": "고객 요청"})

    def issue_account(self, charge, due_at):
        account = {"bankCode": "20", "dueDate": due_at.isoformat(), "expired": False}
        self.leave_processing(charge).update(status="WAITING_FOR_DEPOSIT", virtualAccount=account)

    def deposit(self, charge):
        self.settle(self.payments[charge.id])

    def withdraw_deposit(self, charge):
        self.payments[charge.id].update(status="WAITING_FOR_DEPOSIT", approvedAt=None)

    def expire_account(self, charge):
        """The status does not change."""
        self.payments[charge.id]["virtualAccount"]["expired"] = True

    def decline(self, transaction, code="REJECT_CARD_COMPANY"):
        self.leave_processing(transaction).update(status="ABORTED", failure={"code": code, "message": "거절"})

    def leave_processing(self, transaction):
        return self.add(transaction.id, major(transaction), transaction.currency)

    def paid_minor(self, transaction):
        payment = self.payments.get(transaction.id)
        if not payment or not payment.get("approvedAt"):
            return 0
        returned = sum(
            each["cancelAmount"] for each in payment["cancels"] or () if each["cancelStatus"] == "DONE"
        )
        return Decimal(str(payment["totalAmount"] - returned)) * (1 if payment["currency"] == "KRW" else 100)

    def callback(self, transaction):
        body = {"eventType": "PAYMENT_STATUS_CHANGED", "data": self.payments[transaction.id]}
        return {}, json.dumps(body).encode()

    def add(self, order_id, amount, currency="KRW"):
        self.payments[order_id] = {
            "paymentKey": f"key{len(self.payments)}",
            "orderId": order_id,
            "status": "IN_PROGRESS",
            "totalAmount": amount,
            "balanceAmount": amount,
            "currency": currency,
            "cancels": None,
            "failure": None,
            "approvedAt": None,
            "virtualAccount": None,
        }
        return self.payments[order_id]

    def settle(self, payment):
        payment.update(status="DONE", approvedAt=f"{DAY}T12:00:00+09:00")
        self.book(payment, payment["totalAmount"], None)
        return payment

    def book(self, payment, amount, cancel):
        self.settlements.append(
            {name: payment[name] for name in ("paymentKey", "orderId", "currency", "virtualAccount")}
            | {"transactionKey": f"row{len(self.settlements)}", "soldDate": DAY}
            | {"amount": amount, "cancel": cancel}
        )

    def by_key(self, key):
        return next((each for each in self.payments.values() if each["paymentKey"] == key), None)

    def handle(self, request):
        self.requests.append(request)
        if request.headers.get("Authorization") != "Basic " + b64encode(f"{API_KEY}:".encode()).decode():
            return error(400, "INVALID_API_KEY")
        (_, *path), query = parts(request)
        if request.method == "POST":
            # The body is no part of a key's scope.
            key = request.url, request.headers["Idempotency-Key"]
            return self.once(key, lambda: self.post(path, json.loads(request.body)))
        if path == ["settlements"]:
            rows = [
                row for row in self.settlements if query["startDate"] <= row["soldDate"] <= query["endDate"]
            ]
            size = min(int(query["size"]), 100)
            return reply(200, rows[(int(query["page"]) - 1) * size :][:size])
        payment = self.payments.get(path[2]) if path[1] == "orders" else self.by_key(path[1])
        return reply(200, payment) if payment else error(404, "NOT_FOUND_PAYMENT")

    def post(self, path, body):
        match path:
            case ["billing", billing_key]:
                if body["orderId"] in self.payments:
                    return error(400, "DUPLICATED_ORDER_ID")
                if billing_key == "removed":
                    return error(400, "ALREADY_REMOVED_BILLING_KEY")
                if billing_key != "bk/good=" or "billingKey" in body:
                    return error(400, "INVALID_STOPPED_CARD")
                return reply(200, self.settle(self.add(body["orderId"], body["amount"])))
            case ["payments", "confirm"]:
                payment = self.by_key(body["paymentKey"])
                if (body["orderId"], body["amount"]) != (payment["orderId"], payment["totalAmount"]):
                    return error(400, "INVALID_REQUEST")
                if payment["status"] == "EXPIRED":
                    return error(404, "NOT_FOUND_PAYMENT_SESSION")
                if payment["status"] != "IN_PROGRESS":
                    return error(400, "ALREADY_PROCESSED_PAYMENT")
                return reply(200, self.settle(payment))
            case ["payments", key, "cancel"]:
                return self.cancel(self.by_key(key), body)

    def cancel(self, payment, body):
        if payment["status"] == "CANCELED":
            return error(400, "ALREADY_CANCELED_PAYMENT")
        amount = body.get("cancelAmount", payment["balanceAmount"])
        if not 0 < amount <= payment["balanceAmount"]:
            return error(403, "NOT_CANCELABLE_AMOUNT")
        payment["balanceAmount"] -= amount
        cancel = {
            "transactionKey": f"cancel{len(self.settlements)}",
            "cancelAmount": amount,
            "cancelReason": body["cancelReason"],
            "cancelStatus": self.cancel_status,
            "refundableAmount": payment["balanceAmount"],
        }
        payment["cancels"] = [*(payment["cancels"] or ()), cancel]
        # Once a part has been cancelled, it never becomes CANCELED.
        payment["status"] = "CANCELED" if amount == payment["totalAmount"] else "PARTIAL_CANCELED"
        if payment["approvedAt"]:
            self.book(payment, -amount, cancel)
        return reply(200, payment)
