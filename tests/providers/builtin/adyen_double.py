import hmac
import json
from base64 import b64encode
from itertools import count

from tests.providers.builtin.support import Provider, configured, parts, reply

API_KEY = "adyen-double"
ACCOUNT = "DoubleShop"
HMAC_KEY = "0123456789ABCDEF" * 4
# Adyen's units for one ISO minor unit.
SCALE = {"CLP": 100, "ISK": 100, "IDR": 0.01}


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
    def __init__(self, **settings):
        defaults = {"api_key": API_KEY, "merchant_account": ACCOUNT, "callback_secret": HMAC_KEY}
        super().__init__(configured("adyen", **defaults | settings))
        self.payments = {}
        self.outbox = []
        self.ids = count(8800000000000001)

    def stored_request(self, transaction, method="good"):
        return {
            "paymentMethod": {"type": "scheme", "storedPaymentMethodId": method},
            "shopperReference": "shopper-1",
            "returnUrl": "https://shop.example/return",
        }

    def approve(self, transaction, method="good"):
        value = round(transaction.amount_minor * SCALE.get(transaction.currency, 1))
        body = self.stored_request(transaction, method)
        body |= {"reference": transaction.id, "amount": {"value": value, "currency": transaction.currency}}
        self.once(transaction.idempotency_key, lambda: self.pay(body))
        return list(self.payments.values())[-1]

    def decline(self, transaction):
        self.approve(transaction, "blocked")

    def leave_processing(self, transaction):
        self.approve(transaction, "slow")

    def paid_minor(self, transaction):
        held = sum(each["held"] for each in self.payments.values() if each["reference"] == transaction.id)
        return round(held / SCALE.get(transaction.currency, 1))

    def callback(self, transaction):
        return webhook(self.outbox[-1])

    def news(self):
        """What the adapter makes of the latest webhook."""
        return self.hear(*webhook(self.outbox[-1]))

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
        result = {"good": "Authorised", "blocked": "Refused", "slow": "Pending"}[method]
        psp = str(next(self.ids))
        held = amount["value"] if method == "good" else 0
        self.payments[psp] = {**body, "psp": psp, "held": held, "captured": False}
        answer = {"resultCode": result, "pspReference": psp, "merchantReference": body["reference"]}
        if method == "slow":
            return reply(200, answer)
        reason = "1234:1111:03/2030" if held else "Blocked Card"
        self.announce("AUTHORISATION", bool(held), body["reference"], amount, pspReference=psp, reason=reason)
        return reply(200, answer | ({"amount": amount} if held else {"refusalReasonCode": "5"}))

    def modify(self, path, body):
        if path == ["cancels"]:
            found = [each for each in self.payments.values() if each["reference"] == body["paymentReference"]]
            payment, event = found[0] if found else None, "TECHNICAL_CANCEL"
        else:
            payment = self.payments[path[1]]
            event = {"reversals": "CANCEL_OR_REFUND", "refunds": "REFUND"}[path[2]]
        amount = body.get("amount") or (payment["amount"] if payment else {"value": 0, "currency": "EUR"})
        works = bool(payment) and payment["held"] >= amount["value"]
        works = works and not (event == "TECHNICAL_CANCEL" and payment["captured"])
        if works:
            payment["held"] -= amount["value"]
        original = payment["psp"] if payment else ""
        psp = self.announce(event, works, body["reference"], amount, originalReference=original)
        return reply(201, {"status": "received", "pspReference": psp, "reference": body["reference"]})
