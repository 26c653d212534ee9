"""Which calls serve each kind of transaction, and what they need of a report."""

from collections.abc import Iterator, Mapping

from ...domain.model import Kind
from ...settings import ConfigurationError
from .mapping import CallMapping, Calls, HttpSettings, ReplyMapping
from .reference import reference_calls
from .steps import Call, Scope
from .templates import ATTEMPT_IDENTIFIERS

# By role: inquiry, send or reversal.
KindCalls = Mapping[str, Call]

ATTEMPT_KINDS = (Kind.CHARGE, Kind.TRANSFER)


def calls_by_kind(settings: HttpSettings) -> dict[Kind, KindCalls]:
    sections: dict[Kind, Calls] = {kind: calls for kind in Kind if (calls := getattr(settings, kind))}
    for kind, section in sections.items():
        if not section.mapped():
            raise ConfigurationError(f"{kind}: no call is mapped; add inquiry, with its method and path")
        if section.reversal and kind not in ATTEMPT_KINDS:
            raise ConfigurationError(f"{kind}.reversal: only a charge or a transfer is reversed")
    mapped = settings.mapped()
    if not (mapped or sections):
        if settings.reply:
            raise ConfigurationError("reply: no call is mapped; add inquiry, with its method and path")
        mapped = reference_calls(settings)
    shared = _compile(settings, "", mapped, settings.reply)
    for_operations = {role: call for role, call in shared.items() if _serves_operations(role, call, settings)}
    by_kind: dict[Kind, KindCalls] = {
        kind: shared if kind in ATTEMPT_KINDS else for_operations for kind in Kind
    }
    for kind, section in sections.items():
        by_kind[kind] = _compile(settings, f"{kind}.", section.mapped(), section.reply)
    return by_kind


def lookup_keys(calls: KindCalls) -> tuple[str, ...]:
    needed = {name for call in calls.values() if not call.may_replay for name in call.required}
    return tuple(sorted(name.removeprefix("lookup.") for name in needed if name.startswith("lookup.")))


def new_attempts_lack(by_kind: Mapping[Kind, KindCalls], settings: HttpSettings) -> Iterator[str]:
    """Rule 19: a new attempt inherits nothing that names the one before, and must be told from it."""
    sends_at_all = any("send" in calls for calls in by_kind.values())
    if not any(by_kind[kind] for kind in ATTEMPT_KINDS):
        yield "it has no calls for a charge or a transfer"
    for kind in ATTEMPT_KINDS:
        if sends_at_all and by_kind[kind] and "send" not in by_kind[kind]:
            yield f"it has no send for a {kind}"
        for role, call in by_kind[kind].items():
            for name in sorted(call.required - settings.shared_lookups):
                if name.startswith("lookup."):
                    yield f"its {call.name} needs {name}, which is not in shared_lookup_keys"
            # By the time of a reversal, the provider has given the attempt an id of its own.
            own = ATTEMPT_IDENTIFIERS | ({"provider_reference"} if role == "reversal" else set())
            if not all(step.naming & own for step in call.first_steps):
                yield f"its {call.name} has neither {{transaction_id}} nor {{idempotency_key}}"


def _compile(
    settings: HttpSettings, section: str, mapped: Mapping[str, CallMapping], reply: ReplyMapping | None
) -> KindCalls:
    calls = {
        role: Call(
            section + role, call, Scope(settings, section if reply else "", reply or settings.reply, role)
        )
        for role, call in mapped.items()
        if getattr(settings, f"has_{role}")
    }
    for key, problem in _problems(calls, settings):
        raise ConfigurationError(f"{section}{key}: {problem}")
    return calls


def _serves_operations(role: str, call: Call, settings: HttpSettings) -> bool:
    """A call written for charges would send a refund as a charge, or take the charge's outcome for it."""
    if role == "send":
        return all(
            step.builder.placeholders & {"kind", "original_transaction_id"} for step in call.first_steps
        )
    of_the_charge = {"order_id", "payment_id"}
    return role == "inquiry" and not any(
        step.naming & of_the_charge and not _tells_operation(step.naming - settings.shared_lookups)
        for step in call.first_steps
    )


def _tells_operation(naming: set[str]) -> bool:
    return any(name in ATTEMPT_IDENTIFIERS or name.startswith("lookup.") for name in naming)


def _problems(calls: KindCalls, settings: HttpSettings) -> Iterator[tuple[str, str]]:
    inquiry, send, reversal = calls.get("inquiry"), calls.get("send"), calls.get("reversal")
    for role, call in calls.items():
        if any(each.replay for each in call.mappings[role == "inquiry" :]):
            yield f"{role}.replay", "only an inquiry has it, and not under otherwise"
    if inquiry and inquiry.may_replay and not (send and settings.idempotency_window):
        yield "inquiry.replay", "a replay is a resend, so it needs a send and idempotency_window"
    if (
        inquiry
        and send
        and any(_repeats(asked, sent) for asked in inquiry.mappings for sent in send.mappings)
    ):
        yield (
            "inquiry",
            "it repeats the send, which pays if the first never arrived; leave it out, or set replay",
        )
    if reversal and settings.separate_references:
        for step in reversal.first_steps:
            picks_one = step.reverses_one_row and step.picks_row
            if not (picks_one or "provider_reference" in step.builder.placeholders):
                yield "reversal", "with separate_references it must undo only the {provider_reference} meant"


def _repeats(inquiry: CallMapping, send: CallMapping) -> bool:
    if inquiry.method == "GET" or (inquiry.method, inquiry.path) != (send.method, send.path):
        return False
    has_key = any("{idempotency_key}" in value for value in inquiry.headers.values())
    return has_key and any(inquiry.headers.get(name) == value for name, value in send.headers.items())
