import hmac
import json
import re
import time
from itertools import count
from urllib.parse import parse_qs, parse_qsl, urlsplit

from msgspec.structs import replace

from payments_worker.domain.model import Kind
from payments_worker.providers.double import example_transaction
from payments_worker.transport.messages import Reply
from tests.providers.builtin.support import Provider, parts, reply

API_KEY = "sk_test_double"
SECRET = "whsec_double"
# Stripe's units for one ISO minor unit.
SCALE = {"ISK": 100, "UGX": 100}
CONFIRMABLE = ("requires_payment_method", "requires_confirmation", "requires_action")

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
    operations = (Kind.CAPTURE, Kind.VOID, Kind.REFUND)

    def __init__(self, **settings):
        super().__init__("stripe", {"api_key": API_KEY, "callback_secret": SECRET} | settings)
        lists = ("payment_intents", "refunds", "payouts", "disputes", "events", "balance_transactions")
        self.objects = {name: [] for name in lists}
        # What a platform's connected account holds, and the fees that the platform has kept.
        self.connected_balance = self.platform_fees = 0
        # The idempotency key of the request that is running.
        self.key = None
        self.charges = {}
        self.forms = {}
        self.ids = count(1)
        self.now = int(time.time())
        self.search_lags = False
        self.refund_status = "succeeded"

    def stored_request(self, transaction):
        if transaction.kind is Kind.CHARGE:
            return {"payment_method": "pm_card_visa", "confirm": True}
        return transaction.lookup if transaction.kind is Kind.REFUND else {}

    def approve_charge(self, transaction, **form):
        return self.original(transaction, "payment_intents", payment_method="pm_card_visa", **form)

    def approve_operation(self, operation, **form):
        intent_id, key = operation.lookup["payment_intent"], operation.idempotency_key
        if operation.kind is Kind.REFUND:
            return self.original(operation, "refunds", payment_intent=intent_id, **form)
        if operation.kind is Kind.VOID:
            return self.post(["payment_intents", intent_id, "cancel"], key, form)
        form["amount_to_capture"] = str(operation.amount_minor)
        return self.post(["payment_intents", intent_id, "capture"], key, form)

    def naming(self, charge):
        return {"payment_intent": self.intents(charge)[0]["id"]}

    def hold(self, charge):
        return self.approve(charge, capture_method="manual")

    def capture(self, charge, amount_minor):
        self.post_capture(self.intents(charge)[0], {"amount_to_capture": amount_minor})

    def give_back(self, charge, amount_minor):
        self.create_refunds({"amount": amount_minor, **self.naming(charge)})
        return self.objects["refunds"][-1]

    def approve_again(self, transaction):
        return self.approve(replace(transaction, idempotency_key=f"key-{next(self.ids)}"))

    def dispute(self, charge, status="needs_response", **fields):
        """A dispute has no metadata, and leaves its PaymentIntent and its charge `succeeded`."""
        intent = self.intents(charge)[0]
        self.charges[intent["latest_charge"]]["disputed"] = True
        fields = {"amount": intent["amount_received"], "currency": intent["currency"], **fields}
        ids = {"payment_intent": intent["id"], "charge": intent["latest_charge"]}
        dispute = self.add("disputes", "dp", {}, status=status, balance_transactions=[], **fields, **ids)
        # An inquiry takes no money.
        if not status.startswith("warning"):
            dispute["balance_transactions"].append({"amount": -dispute["amount"]})
            self.book("adjustment", dispute, "dispute")
        self.announce("charge.dispute.created", dispute)
        return dispute

    def win(self, dispute):
        dispute["status"] = "won"
        dispute["balance_transactions"].append({"amount": dispute["amount"]})
        self.book("adjustment", dispute, "dispute_reversal")
        self.announce("charge.dispute.closed", dispute)

    def take_back(self, transaction):
        return self.dispute(transaction, "lost", reason="insufficient_funds")

    def fail_refund(self, refund):
        refund.update(status="failed", failure_reason="expired_or_canceled_card")
        self.book("refund_failure", refund)
        self.announce("refund.failed", refund)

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

    def intents(self, transaction):
        intents = self.objects["payment_intents"]
        return [each for each in intents if each["metadata"].get("transaction_id") == transaction.id]

    def paid_minor(self, transaction):
        return sum(map(self.standing, self.intents(transaction))) // SCALE.get(transaction.currency, 1)

    def standing(self, intent):
        disputes = [each for each in self.objects["disputes"] if each["payment_intent"] == intent["id"]]
        lost = sum(each["amount"] for each in disputes if each["status"] == "lost")
        kept = intent["amount_capturable"] + intent["amount_received"] + intent["booked_release"]
        return kept - self.refunded(intent, "succeeded") - lost

    def callback(self, transaction):
        return signed(event("payment_intent.succeeded", self.objects["payment_intents"][-1]))

    def announce(self, kind, subject):
        fields = event(kind, json.loads(json.dumps(subject)), request={"idempotency_key": self.key})
        self.add("events", "evt", {}, **fields)

    def events_sent(self):
        return [signed(each) for each in self.objects["events"]]

    def sent_callbacks(self):
        # The adapter cannot place a dispute's events, so they alone never tell the whole story.
        return [] if self.objects["disputes"] else self.events_sent()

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
            return self.list(path[0], query, parse_qs(urlsplit(request.url).query).get("types[]"))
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

    def list(self, path, query, types):
        first = int(query.get("created[gte]", 0))
        end = int(query.get("created[lt]", int(query.get("created[lte]", 2**40)) + 1))
        items = [
            each
            for each in reversed(self.objects[path])
            if first <= each["created"] < end
            and (types is None or each["type"] in types)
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
        if isinstance(source, dict) and "charge" in source:
            source = source | {"charge": self.charge(source["charge"])}
        return entry | {"source": source}

    def post(self, path, key, form):
        if self.forms.setdefault(key, form) != form:
            return error(400, type="idempotency_error")
        if stored := self.stored_replies.get(key):
            return Reply(stored.status, {"Idempotent-Replayed": "true"}, stored.body)
        self.key = key
        try:
            if len(path) == 3:
                return self.once(key, lambda: getattr(self, f"post_{path[2]}")(self.find(*path[:2]), form))
            return self.once(key, lambda: getattr(self, f"create_{path[0]}")(form))
        finally:
            self.key = None

    def add(self, path, prefix, form, **fields):
        metadata = {name[9:-1]: value for name, value in form.items() if name.startswith("metadata[")}
        made = {"id": f"{prefix}_{next(self.ids)}", "created": self.now, "metadata": metadata, **fields}
        self.objects[path].append(made)
        return made

    def book(self, kind, source, category=None):
        # The balance is in another currency than any payment.
        fields = {"type": kind, "reporting_category": category or kind, "amount": 1, "currency": "chf"}
        return self.add("balance_transactions", "txn", {}, source=source, **fields)["id"]

    def create_payment_intents(self, form):
        destination = form.get("transfer_data[destination]")
        intent = self.add(
            "payment_intents",
            "pi",
            form,
            amount=int(form["amount"]),
            amount_capturable=0,
            amount_received=0,
            booked_release=0,
            currency=form["currency"].lower(),
            customer=form.get("customer"),
            capture_method=form.get("capture_method"),
            transfer_data={"destination": destination} if destination else None,
            application_fee_amount=int(form.get("application_fee_amount", 0)) or None,
            status="requires_confirmation",
            latest_charge=None,
        )
        return self.post_confirm(intent, form) if form.get("confirm") == "true" else reply(200, intent)

    def post_confirm(self, intent, form):
        if intent["status"] not in CONFIRMABLE:
            return error(400, code="payment_intent_unexpected_state")
        method, intent["last_payment_error"] = form["payment_method"], None
        if method == "pm_slow":
            return self.move(intent, "processing", "processing")
        charge = {name: intent[name] for name in ("amount", "currency", "metadata")} | {
            "id": f"ch_{next(self.ids)}",
            "payment_intent": intent["id"],
            "status": "succeeded",
            "amount_captured": 0,
            "disputed": False,
            "payment_method_details": {"type": "sepa_debit" if method == "pm_debit" else "card"},
        }
        self.charges[charge["id"]] = charge
        intent["latest_charge"] = charge["id"]
        if method.startswith("pm_declined_"):
            decline = {"type": "card_error", "code": "card_declined", "decline_code": method[12:]}
            charge["status"], intent["last_payment_error"] = "failed", decline
            self.move(intent, "requires_payment_method", "payment_failed")
            return error(402, **decline, payment_intent=intent)
        if method == "pm_debit":
            charge["status"] = "pending"
            self.book("payment", charge)
            return self.move(intent, "processing", "processing")
        intent["amount_capturable"] = intent["amount"]
        if intent["capture_method"] == "manual":
            return self.move(intent, "requires_capture", "amount_capturable_updated")
        return self.take(intent, intent["amount"])

    def move(self, intent, status, happening):
        intent["status"] = status
        self.announce(f"payment_intent.{happening}", intent)
        return reply(200, intent)

    def post_capture(self, intent, form):
        if intent["status"] != "requires_capture":
            return error(400, code="payment_intent_unexpected_state")
        amount = int(form.get("amount_to_capture", intent["amount_capturable"]))
        if amount > intent["amount_capturable"]:
            return error(400, code="amount_too_large")
        return self.take(intent, amount, is_final=form.get("final_capture") != "false")

    def take(self, intent, amount, is_final=True):
        """`amount` stays what was approved."""
        charge = self.charges[intent["latest_charge"]]
        intent["amount_capturable"] -= amount
        intent["amount_received"] += amount
        charge["amount_captured"] += amount
        if not is_final:
            return self.move(intent, "requires_capture", "amount_capturable_updated")
        self.book("charge", charge)
        released, intent["amount_capturable"] = intent["amount_capturable"], 0
        if released and self.adapter.settings.api_version < "2025-03-31":
            intent["booked_release"] = released
            self.refund(intent, released, {}, "partial_capture_reversal")["status"] = "succeeded"
        fee = intent["application_fee_amount"] or 0
        self.platform_fees += fee
        self.connected_balance += amount - fee if intent["transfer_data"] else 0
        return self.move(intent, "succeeded", "succeeded")

    def post_cancel(self, intent, form):
        if not intent["status"].startswith("requires_"):
            return error(400, code="payment_intent_unexpected_state")
        intent["amount_capturable"] = 0
        return self.move(intent, "canceled", "canceled")

    def create_refunds(self, form):
        intent = self.find("payment_intents", form["payment_intent"])
        disputes = [each for each in self.objects["disputes"] if each["payment_intent"] == intent["id"]]
        if any(each["status"] in ("needs_response", "under_review", "lost") for each in disputes):
            return error(400, code="charge_disputed")
        left = (
            intent["amount_received"]
            + intent["booked_release"]
            - self.refunded(intent, "succeeded", "pending")
        )
        amount = int(form.get("amount", left))
        if not left or amount > left:
            return error(400, code="amount_too_large" if left else "charge_already_refunded")
        if form.get("reverse_transfer") == "true":
            if not intent["transfer_data"]:
                return error(400)
            self.connected_balance -= amount
        if form.get("refund_application_fee") == "true":
            if not intent["application_fee_amount"]:
                return error(400)
            fee = intent["application_fee_amount"] * amount // intent["amount"]
            self.platform_fees -= fee
            self.connected_balance += fee if intent["transfer_data"] else 0
        return reply(200, self.refund(intent, amount, form))

    def refund(self, intent, amount, form, category=None):
        ids = {"payment_intent": intent["id"], "charge": intent["latest_charge"]}
        money = {"amount": amount, "currency": intent["currency"]}
        refund = self.add("refunds", "re", form, status=self.refund_status, **money, **ids)
        refund["balance_transaction"] = self.book("refund", refund, category)
        self.announce("refund.created", refund)
        self.announce("charge.refunded", self.charge(intent["latest_charge"]))
        return refund

    def create_payouts(self, form):
        money = {"amount": int(form["amount"]), "currency": form["currency"]}
        payout = self.add("payouts", "po", form, status="pending", arrival_date=self.now + 2 * 86400, **money)
        self.book("payout", payout)
        return reply(200, payout)
