import hmac
import json
import re
import time
from itertools import count
from urllib.parse import parse_qsl

from payments_worker.domain.model import Kind
from payments_worker.providers.double import example_transaction
from payments_worker.transport.messages import Reply
from tests.providers.builtin.support import Provider, configured, parts, reply

API_KEY = "sk_test_double"
SECRET = "whsec_double"
# Stripe's units for one ISO minor unit.
SCALE = {"ISK": 100, "UGX": 100}
FILTERS = {"customer", "payment_intent", "charge"}

CHARGE = example_transaction("p_1:1")
REFUND = example_transaction("r_1", kind=Kind.REFUND, amount_minor=1000, original_transaction_id=CHARGE.id)
PAYOUT = example_transaction("t_1", kind=Kind.TRANSFER)


def others(stripe, number, **form):
    for each in range(number):
        stripe.approve(example_transaction(f"other-{each}"), **form)


def error(status, **fields):
    return reply(status, {"error": {"type": "invalid_request_error", **fields}})


def signed(event, secret=SECRET, age=0):
    body, now = json.dumps(event).encode(), int(time.time()) - age
    signature = hmac.new(secret.encode(), f"{now}.".encode() + body, "sha256").hexdigest()
    return {"stripe-signature": f"t={now},v1={signature}"}, body


def event(kind, subject, **fields):
    return {"type": kind, "livemode": False, "data": {"object": subject}, **fields}


class StripeDouble(Provider):
    def __init__(self, **settings):
        super().__init__(configured("stripe", **{"api_key": API_KEY, "callback_secret": SECRET} | settings))
        self.objects = {"payment_intents": [], "refunds": [], "payouts": [], "balance_transactions": []}
        self.charges = {}
        self.forms = {}
        self.ids = count(1)
        self.now = int(time.time())
        self.search_lags = False
        self.refund_status = "succeeded"

    def stored_request(self, transaction):
        return {"payment_method": "pm_card_visa", "confirm": True}

    def approve(self, transaction, **form):
        return self.original(transaction, "payment_intents", payment_method="pm_card_visa", **form)

    def decline(self, transaction, code="insufficient_funds"):
        return self.original(transaction, "payment_intents", payment_method=f"pm_declined_{code}")

    def leave_processing(self, transaction):
        return self.original(transaction, "payment_intents", payment_method="pm_slow")

    def original(self, transaction, path, **form):
        """What the gateway sent. Returns the object that it made."""
        form = {
            "amount": str(transaction.amount_minor * SCALE.get(transaction.currency, 1)),
            "metadata[transaction_id]": transaction.id,
            **({} if path == "refunds" else {"currency": transaction.currency.lower()}),
            **({"confirm": "true"} if path == "payment_intents" else {}),
            **form,
        }
        self.post([path], transaction.idempotency_key, {name: v for name, v in form.items() if v is not None})
        return self.objects[path][-1]

    def paid_minor(self, transaction):
        return sum(
            intent["amount"] - self.refunded(intent, "succeeded")
            for intent in self.objects["payment_intents"]
            if intent["metadata"].get("transaction_id") == transaction.id
            and intent["status"] in ("succeeded", "requires_capture")
        ) // SCALE.get(transaction.currency, 1)

    def callback(self, transaction):
        return signed(event("payment_intent.succeeded", self.objects["payment_intents"][-1]))

    def refunded(self, intent, *statuses):
        refunds = [each for each in self.objects["refunds"] if each["payment_intent"] == intent["id"]]
        return sum(each["amount"] for each in refunds if each["status"] in statuses)

    def handle(self, request):
        self.requests.append(request)
        if request.headers.get("Authorization") != f"Bearer {API_KEY}":
            return error(401)
        (_, *path), query = parts(request)
        if request.method == "POST":
            return self.post(path, request.headers["Idempotency-Key"], dict(parse_qsl(request.body.decode())))
        if path == ["payment_intents", "search"]:
            return self.search(query["query"])
        if len(path) == 1:
            return self.list(path[0], query)
        if not (found := self.find(*path)):
            return error(404, code="resource_missing")
        if query.get("expand[]") == "latest_charge":
            found = found | {"latest_charge": self.charge(found["latest_charge"])}
        return reply(200, found)

    def find(self, path, object_id):
        return next((each for each in self.objects[path] if each["id"] == object_id), None)

    def charge(self, charge_id):
        if charge := self.charges.get(charge_id):
            intent = self.find("payment_intents", charge["payment_intent"])
            return charge | {"amount_refunded": self.refunded(intent, "succeeded", "pending")}
        return None

    def search(self, query):
        key, value = re.fullmatch(r'metadata\["(\w+)"\]:"((?:[^"\\]|\\.)*)"', query).groups()
        value = re.sub(r"\\(.)", r"\1", value).lower()
        indexed = [] if self.search_lags else self.objects["payment_intents"]
        # The index holds an old status.
        hits = [i | {"status": "processing"} for i in indexed if i["metadata"].get(key, "").lower() == value]
        return reply(200, {"data": hits, "has_more": False})

    def list(self, path, query):
        first = int(query.get("created[gte]", 0))
        end = int(query.get("created[lt]", int(query.get("created[lte]", 2**40)) + 1))
        items = [
            each
            for each in reversed(self.objects[path])
            if first <= each["created"] < end
            and all(
                each[name] == query[name]
                for name in ("customer", "payment_intent", "charge")
                if name in query
            )
        ]
        if after := query.get("starting_after"):
            items = items[[each["id"] for each in items].index(after) + 1 :]
        limit = int(query["limit"])
        page = [self.expanded(each) if "expand[]" in query else each for each in items[:limit]]
        return reply(200, {"data": page, "has_more": len(items) > limit})

    def expanded(self, entry):
        source = entry["source"]
        if entry["type"] == "refund":
            source = source | {"charge": self.charge(source["charge"])}
        return entry | {"source": source}

    def post(self, path, key, form):
        if self.forms.setdefault(key, form) != form:
            return error(400, type="idempotency_error")
        if stored := self.stored_replies.get(key):
            return Reply(stored.status, {"Idempotent-Replayed": "true"}, stored.body)
        if len(path) == 3:
            return self.once(key, lambda: getattr(self, path[2])(self.find(*path[:2]), form))
        return self.once(key, lambda: getattr(self, f"create_{path[0]}")(form))

    def add(self, path, prefix, form, **fields):
        metadata = {name[9:-1]: value for name, value in form.items() if name.startswith("metadata[")}
        made = {"id": f"{prefix}_{next(self.ids)}", "created": self.now, "metadata": metadata, **fields}
        self.objects[path].append(made)
        return made

    def book(self, kind, source):
        # The balance is in another currency than any payment.
        self.add("balance_transactions", "txn", {}, type=kind, source=source, amount=1, currency="chf")

    def create_payment_intents(self, form):
        intent = self.add(
            "payment_intents",
            "pi",
            form,
            amount=int(form["amount"]),
            currency=form["currency"].lower(),
            customer=form.get("customer"),
            status="requires_confirmation",
            latest_charge=None,
        )
        return self.confirm(intent, form) if form.get("confirm") == "true" else reply(200, intent)

    def confirm(self, intent, form):
        method = form["payment_method"]
        if method == "pm_slow":
            intent["status"] = "processing"
            return reply(200, intent)
        charge = intent | {
            "id": f"ch_{next(self.ids)}",
            "payment_intent": intent["id"],
            "status": "succeeded",
        }
        self.charges[charge["id"]] = charge
        intent["latest_charge"] = charge["id"]
        if method.startswith("pm_declined_"):
            decline = {"type": "card_error", "code": "card_declined", "decline_code": method[12:]}
            charge["status"] = "failed"
            intent.update(status="requires_payment_method", last_payment_error=decline)
            return error(402, **decline, payment_intent=intent)
        if method == "pm_debit":
            charge["status"], intent["status"] = "pending", "processing"
            self.book("payment", charge)
        elif form.get("capture_method") == "manual":
            intent.update(status="requires_capture", amount_capturable=intent["amount"])
        else:
            intent["status"] = "succeeded"
            self.book("charge", charge)
        return reply(200, intent)

    def cancel(self, intent, form):
        if not intent["status"].startswith("requires_"):
            return error(400, code="payment_intent_unexpected_state")
        intent["status"] = "canceled"
        return reply(200, intent)

    def create_refunds(self, form):
        intent = self.find("payment_intents", form["payment_intent"])
        left = intent["amount"] - self.refunded(intent, "succeeded", "pending")
        if not left or int(form.get("amount", left)) > left:
            return error(400, code="charge_already_refunded")
        refund = self.add(
            "refunds",
            "re",
            form,
            amount=int(form.get("amount", left)),
            currency=intent["currency"],
            status=self.refund_status,
            payment_intent=intent["id"],
            charge=intent["latest_charge"],
        )
        self.book("refund", refund)
        return reply(200, refund)

    def create_payouts(self, form):
        money = {"amount": int(form["amount"]), "currency": form["currency"]}
        payout = self.add("payouts", "po", form, status="pending", **money)
        self.book("payout", payout)
        return reply(200, payout)
