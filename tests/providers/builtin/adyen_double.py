import hmac
import json
from base64 import b64encode
from itertools import count

from payments_worker.domain.model import Kind
from tests.providers.builtin.support import Provider, parts, reply

API_KEY = "adyen-double"
ACCOUNT = "DoubleShop"
HMAC_KEY = "0123456789ABCDEF" * 4
# Adyen's units for one ISO minor unit.
SCALE = {"CLP": 100, "ISK": 100, "IDR": 0.01}
EVENTS = {
    "captures": "CAPTURE",
    "cancels": "CANCELLATION",
    "refunds": "REFUND",
    "reversals": "CANCEL_OR_REFUND",
}
# By the stored payment method.
REFUSALS = {
    "blocked": ("5", "Blocked Card"),
    "empty": ("12", "Not enough balance"),
    "rescued": ("12", "Not enough balance"),
    "overused": ("46", "Transaction blocked by Adyen to prevent excessive retry fees"),
    "revoked": ("50", "Token Revoked"),
}


def error(status, code):
    return reply(status, {"status": status, "errorCode": code, "message": "No.", "errorType": "validation"})


def signed(item):
    names = ("pspReference", "originalReference", "merchantAccountCode", "merchantReference")
    fields = [item.get(name, "") for name in names]
    fields += [str(item["amount"]["value"]), item["amount"]["currency"], item["eventCode"], item["success"]]
    signature = b64encode(hmac.digest(bytes.fromhex(HMAC_KEY), ":".join(fields).encode(), "sha256")).decode()
    return item | {"additionalData": item.get("additionalData", {}) | {"hmacSignature": signature}}


def webhook(*items):
    body = {"live": "false", "notificationItems": [{"NotificationRequestItem": item} for item in items]}
    return {}, json.dumps(body).encode()


class AdyenDouble(Provider):
    """A payment's money is `held` until a capture makes it `taken`."""

    operations = (Kind.CAPTURE, Kind.VOID, Kind.REFUND)

    def __init__(self, **settings):
        defaults = {"api_key": API_KEY, "merchant_account": ACCOUNT, "callback_secret": HMAC_KEY}
        super().__init__("adyen", defaults | settings)
        self.payments = {}
        self.outbox = []
        # Whether a partial capture leaves the rest held.
        self.has_multiple_captures = False
        self.ids = count(8800000000000001)

    def stored_request(self, transaction, method="good"):
        if transaction.kind is not Kind.CHARGE:
            return {}
        return {
            "paymentMethod": {"type": "scheme", "storedPaymentMethodId": method},
            "shopperReference": "shopper-1",
            "returnUrl": "https://shop.example/return",
        }

    def amount(self, transaction, amount_minor=None):
        value = (amount_minor or transaction.amount_minor) * SCALE.get(transaction.currency, 1)
        return {"value": round(value), "currency": transaction.currency}

    def approve_charge(self, transaction, method="good", key=None, **more):
        body = self.stored_request(transaction, method) | more
        body |= {"reference": transaction.id, "amount": self.amount(transaction)}
        self.once(key or transaction.idempotency_key, lambda: self.pay(body))
        return list(self.payments.values())[-1]

    def approve_operation(self, operation):
        action = {Kind.CAPTURE: "captures", Kind.VOID: "cancels", Kind.REFUND: "refunds"}[operation.kind]
        body = {"reference": operation.id, "amount": self.amount(operation)}
        path = ["payments", operation.lookup["psp_reference"], action]
        self.once(operation.idempotency_key, lambda: self.modify(path, body))

    def of(self, charge):
        return [each for each in self.payments.values() if each["reference"] == charge.id]

    def naming(self, charge):
        return {"psp_reference": self.of(charge)[0]["psp"]}

    def decline(self, transaction):
        self.approve(transaction, method="blocked")

    def leave_processing(self, transaction):
        return self.approve(transaction, method="slow")

    def hold(self, charge):
        return self.approve(charge, additionalData={"manualCapture": "true"})

    def approve_again(self, transaction):
        return self.approve(transaction, key=next(self.ids))

    def by_hand(self, charge, action, amount_minor=None):
        """A modification with no reference of its own, as from the Customer Area."""
        body = {"amount": self.amount(charge, amount_minor)}
        self.modify(["payments", self.of(charge)[0]["psp"], action], body)
        return self.outbox[-1]

    def capture(self, charge, amount_minor):
        return self.by_hand(charge, "captures", amount_minor)

    def give_back(self, charge, amount_minor):
        return self.by_hand(charge, "refunds", amount_minor)

    def about(self, charge, event, success=True, amount_minor=None, **fields):
        fields = {"originalReference": self.of(charge)[0]["psp"]} | fields
        return self.announce(event, success, charge.id, self.amount(charge, amount_minor), **fields)

    def dispute(self, charge):
        return self.about(charge, "NOTIFICATION_OF_CHARGEBACK")

    def take_back(self, transaction, event="CHARGEBACK", **fields):
        self.of(transaction)[0]["taken"] = 0
        return self.about(transaction, event, **fields)

    def defend(self, charge, dispute):
        self.of(charge)[0]["taken"] = self.amount(charge)["value"]
        self.about(charge, "CHARGEBACK_REVERSED", pspReference=dispute)

    def expire(self, charge):
        """It names the payment in pspReference, and only what was still held."""
        payment = self.of(charge)[0]
        amount, payment["held"] = payment["amount"] | {"value": payment["held"]}, 0
        self.announce("EXPIRE", True, charge.id, amount, pspReference=payment["psp"])

    def fail_later(self, item):
        """The card scheme rejects a capture or a refund that Adyen had accepted."""
        payment, value = self.payments[item["originalReference"]], item["amount"]["value"]
        is_capture = item["eventCode"] == "CAPTURE"
        payment["taken"] += -value if is_capture else value
        self.outbox.append(signed(item | {"eventCode": "CAPTURE_FAILED" if is_capture else "REFUND_FAILED"}))

    def paid_minor(self, transaction):
        value = sum(each["held"] + each["taken"] for each in self.of(transaction))
        return round(value / SCALE.get(transaction.currency, 1))

    def sent_callbacks(self):
        return [webhook(item) for item in self.outbox]

    def callback(self, transaction):
        return webhook(self.outbox[-1])

    def news(self, kind=Kind.CHARGE):
        """What the adapter makes of the latest webhook, for a transaction of this kind."""
        return [each for each in self.hear(*webhook(self.outbox[-1])) if each[1].kind in (kind, None)]

    def announce(self, event, success, reference, amount, **fields):
        item = {
            "eventCode": event,
            "success": str(success).lower(),
            "merchantAccountCode": ACCOUNT,
            "merchantReference": reference,
            "amount": amount,
            "pspReference": str(next(self.ids)),
        }
        self.outbox.append(signed(item | fields))
        return self.outbox[-1]["pspReference"]

    def handle(self, request):
        self.requests.append(request)
        if request.headers.get("X-API-Key") != API_KEY:
            return error(401, "000")
        path, body, key = parts(request)[0], json.loads(request.body), request.headers["Idempotency-Key"]
        if body["merchantAccount"] != ACCOUNT or len(key) > 64 or len(body["reference"]) > 80:
            return error(422, "901")
        return self.once(key, lambda: self.pay(body) if path == ["payments"] else self.modify(path, body))

    def pay(self, body):
        method, amount = body["paymentMethod"]["storedPaymentMethodId"], body["amount"]
        if method == "disabled":
            return error(422, "803")
        psp = str(next(self.ids))
        payment = self.payments[psp] = {**body, "psp": psp, "held": 0, "taken": 0}
        answer = {"pspReference": psp, "merchantReference": body["reference"]}
        if method == "slow":
            return reply(200, answer | {"resultCode": "Pending"})
        if method == "good":
            is_manual = body.get("additionalData", {}).get("manualCapture") == "true"
            payment["held" if is_manual else "taken"] = amount["value"]
            self.announce(
                "AUTHORISATION", True, body["reference"], amount, pspReference=psp, reason="1234:1111"
            )
            return reply(200, answer | {"resultCode": "Authorised", "amount": amount})
        code, reason = REFUSALS[method]
        more = {"additionalData": {"retry.rescueScheduled": str(method == "rescued").lower()}}
        self.announce(
            "AUTHORISATION", False, body["reference"], amount, pspReference=psp, reason=reason, **more
        )
        return reply(200, answer | more | {"resultCode": "Refused", "refusalReasonCode": code})

    def modify(self, path, body):
        if path == ["cancels"]:
            found = [each for each in self.payments.values() if each["reference"] == body["paymentReference"]]
            payment, event = found[0] if found else None, "TECHNICAL_CANCEL"
        elif path[1] in self.payments:
            payment, event = self.payments[path[1]], EVENTS[path[2]]
        else:
            return error(422, "167")
        value = self.move(payment, event, body.get("amount", {}).get("value")) if payment else 0
        amount = (payment["amount"] if payment else {"currency": "EUR"}) | {"value": value}
        # Without a reference of its own, a modification is announced under the payment's.
        reference = body.get("reference") or payment["reference"]
        original = payment["psp"] if payment else ""
        psp = self.announce(event, bool(value), reference, amount, originalReference=original)
        return reply(201, {"status": "received", "pspReference": psp, "reference": reference})

    def move(self, payment, event, value):
        """How much was moved, which is nothing if Adyen refuses."""
        held, taken = payment["held"], payment["taken"]
        match event:
            case "CAPTURE" if value <= held:
                payment.update(held=held - value if self.has_multiple_captures else 0, taken=taken + value)
                return value
            case "REFUND" if value <= taken:
                payment["taken"] -= value
                return value
            case "CANCELLATION" | "TECHNICAL_CANCEL":
                payment["held"] = 0
                return held
            case "CANCEL_OR_REFUND":
                payment.update(held=0, taken=0)
                return held + taken
        return 0
