"""Finds a transaction's objects by the reference in their metadata."""

from datetime import timedelta

from msgspec.structs import replace

from ...domain.model import Kind
from ...transport.messages import Operation
from ..facts import TransactionFacts
from ..payloads import looked_up, read_as
from ..replies import Unanswered, segment
from .api import Api, M
from .objects import UNITS, Intent, Listing, Movement, PastEvent, Payout, Refund

# The gateway's clock may be ahead, and its library may have been retrying before the time it reports.
_EARLIER_BY = timedelta(minutes=5)
# A report that is later than this says nothing about when the request may have landed.
_REPORT_DELAY_MAX = timedelta(hours=1)
_MATCHES_MAX = 5
# A confirm that does not succeed at once makes one of these.
_CONFIRM_EVENTS = [f"payment_intent.{each}" for each in ("payment_failed", "requires_action", "processing")]


def find_intents(api: Api, transaction: TransactionFacts) -> Operation[list[Intent]]:
    """The transaction's PaymentIntents as they are now. An empty list is proof of absence."""
    intents = []
    if known := _known_id(transaction, "pi_") or looked_up(transaction, "payment_intent"):
        intents.append((yield from read_intent(api, transaction, known)))
        # After a decline, the gateway may have made another under the same reference.
        if not intents[0].has_failed:
            return intents
    ids = yield from _search(api, transaction)
    if not (ids or known):
        # The search index can lag by an hour, so only the list can say that there is none.
        filters = {"customer": looked_up(transaction, "customer")}
        ids = [each.id for each in (yield from _scan(api, transaction, "payment_intents", Movement, filters))]
    if len(ids) > _MATCHES_MAX:
        raise Unanswered("many PaymentIntents carry this reference")
    for intent_id in ids:
        if intent_id != known:
            intents.append((yield from read_intent(api, transaction, intent_id)))
    return intents


def find_operated_intent(api: Api, operation: TransactionFacts) -> Operation[Intent]:
    """The PaymentIntent of a capture or a void. It carries the charge's reference, not the operation's."""
    if known := looked_up(operation, "payment_intent") or _known_id(operation, "pi_"):
        intent = read_as((yield api.get(f"payment_intents/{segment(known)}", {})), Intent)
        if intent.id != known:
            raise Unanswered("the reply is about another PaymentIntent")
        return intent
    if operation.original_transaction_id is None:
        raise Unanswered(f"a {operation.kind} needs lookup.payment_intent or original_transaction_id")
    charge = replace(operation, id=operation.original_transaction_id, kind=Kind.CHARGE)
    intents = []
    for intent_id in (yield from _search(api, charge))[:_MATCHES_MAX]:
        intents.append((yield from read_intent(api, charge, intent_id)))
    standing = [each for each in intents if not each.has_failed] or intents
    if len(standing) != 1:
        raise Unanswered(
            "the search did not find one PaymentIntent for the charge: give lookup.payment_intent"
        )
    return standing[0]


def confirm_arrived(api: Api, transaction: TransactionFacts) -> Operation[bool]:
    """Whether Stripe ran a confirm under this transaction's key. Only its events show keys."""
    query = {"types[]": _CONFIRM_EVENTS, **_window(api, transaction)}
    events = yield from api.list_all("events", PastEvent, query)
    return any(
        each.request and each.request.idempotency_key == transaction.idempotency_key for each in events
    )


def find_refunds(api: Api, transaction: TransactionFacts) -> Operation[list[Refund]]:
    if known := _known_id(transaction, "re_", "pyr_"):
        return [(yield from _read(api, transaction, "refunds", known, Refund))]
    filters = {"payment_intent": looked_up(transaction, "payment_intent") or _known_id(transaction, "pi_")}
    return (yield from _scan(api, transaction, "refunds", Refund, filters))


def find_payouts(api: Api, transaction: TransactionFacts) -> Operation[list[Payout]]:
    if known := _known_id(transaction, "po_"):
        return [(yield from _read(api, transaction, "payouts", known, Payout))]
    return (yield from _scan(api, transaction, "payouts", Payout, {}))


def read_intent(api: Api, transaction: TransactionFacts, intent_id: str) -> Operation[Intent]:
    return (yield from _read(api, transaction, "payment_intents", intent_id, Intent, "latest_charge"))


def checked(api: Api, transaction: TransactionFacts, found: M) -> M:
    reference = found.tag(api.settings.reference_key)
    is_named = found.id in (transaction.provider_reference, looked_up(transaction, "payment_intent"))
    if reference != transaction.id and not (reference is None and is_named):
        raise Unanswered("the reply is about another reference")
    return found


def _known_id(transaction: TransactionFacts, *prefixes: str) -> str | None:
    reference = transaction.provider_reference
    return reference if reference and reference.startswith(prefixes) else None


def _read(
    api: Api, transaction: TransactionFacts, path: str, object_id: str, shape: type[M], *expand: str
) -> Operation[M]:
    reply = yield api.get(f"{path}/{segment(object_id)}", {"expand[]": expand})
    return checked(api, transaction, read_as(reply, shape))


def _search(api: Api, transaction: TransactionFacts) -> Operation[list[str]]:
    key = api.settings.reference_key
    value = transaction.id.replace("\\", "\\\\").replace('"', '\\"')
    reply = yield api.get("payment_intents/search", {"query": f'metadata["{key}"]:"{value}"', "limit": 10})
    if reply.status in (400, 404):
        # Search is not offered in every country.
        return []
    # Search ignores case, and its statuses may be stale: take only the ids of exact matches.
    return [each.id for each in read_as(reply, Listing[Movement]).data if each.tag(key) == transaction.id]


def _scan(
    api: Api, transaction: TransactionFacts, path: str, shape: type[M], filters: dict[str, str | None]
) -> Operation[list[M]]:
    key = api.settings.reference_key
    listed = yield from api.list_all(path, shape, filters | _window(api, transaction))
    if matches := [each for each in listed if each.tag(key) == transaction.id]:
        return matches
    money = UNITS.to_provider(transaction.amount_minor, transaction.currency), transaction.currency
    # If the gateway leaves the reference out, "not found" would be said of every payment that succeeded.
    if any(each.tag(key) is None and (each.amount, each.currency.upper()) == money for each in listed):
        raise Unanswered(f"one of the {path} of this amount and time has no metadata[{key}], and may be ours")
    return []


def _window(api: Api, transaction: TransactionFacts) -> dict[str, int]:
    """When the original request, or one of ours, can have made the object."""
    sent_at = transaction.sent_at
    window = {"created[gte]": int((sent_at - _EARLIER_BY).timestamp())}
    if not transaction.has_unended_send:
        reported_at = min(transaction.reported_at, sent_at + _REPORT_DELAY_MAX)
        last_sent_at = max(sent_at, reported_at, transaction.send_ended_at or sent_at)
        transit = max(api.settings.not_found_after, _EARLIER_BY)
        window["created[lte]"] = int((last_sent_at + transit).timestamp())
    return window
