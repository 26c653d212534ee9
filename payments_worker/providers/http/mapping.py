"""The keys that describe a provider's protocol, and the reference protocol written in them."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from ...settings.provider import ProviderSettings
from ...settings.values import Listed, PositiveDuration, Secrets, Section, WebAddress

Encoding = Literal["json", "form"]
StatusTable = dict[
    str, Literal["SUCCESS", "FAILED", "PROCESSING", "NOT_FOUND", "REVERSED", "RETURNED", "NOT_REVERSIBLE"]
]


ANY_STATUS = "*"
OUR_REFERENCE = "{transaction_id}"


class ReplyMapping(Section):
    encoding: Encoding = "json"
    # JMESPath expressions.
    status: str | None = None
    reference: str | None = None
    amount: str | None = None
    currency: str | None = None
    provider_reference: str | None = None
    code: str | None = None
    advice_code: str | None = None
    captured: str | None = None
    paid: str | None = None
    returned: str | None = None
    disputed: str | None = None
    kind: str | None = None

    expected_reference: str = OUR_REFERENCE
    # No default: a guess could make 10.00 match 1,000.
    amount_unit: Literal["minor", "major"] | None = None
    decline_table: Literal["iso8583", "none"] = "iso8583"
    # The provider's status to ours: in a 2xx reply, and under each 4xx status.
    statuses: StatusTable = Field(default_factory=dict)
    errors: dict[int, StatusTable] = Field(default_factory=dict)

    def over(self, shared: "ReplyMapping") -> "ReplyMapping":
        return shared.model_copy(update={key: getattr(self, key) for key in self.model_fields_set})


class CallMapping(Section):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    query: dict[str, str | int] = Field(default_factory=dict)
    headers: dict[str, str] = Field(default_factory=dict)
    encoding: Encoding = "json"
    body: dict[str, JsonValue] | None = None
    # Start the body from the stored request's fields. Those in `body` replace them.
    body_from_request: bool = False
    reply: ReplyMapping = ReplyMapping()


class Hmac(Section):
    signature: str
    message: str = "{body}"
    prefix: str = ""
    algorithm: Literal["sha256", "sha384", "sha512", "sha1"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    secret_encoding: Literal["text", "hex", "base64"] = "text"
    timestamp: str | None = None
    timestamp_unit: Literal["s", "ms"] = "s"
    tolerance: PositiveDuration = timedelta(minutes=5)


class CallbackMapping(Section):
    # A signed callback follows Standard Webhooks, unless `hmac` describes another scheme.
    signed: bool = True
    hmac: Hmac | None = None
    items: str | None = None
    reply: ReplyMapping = ReplyMapping()
    acknowledgement: str = ""
    acknowledgement_type: str = Field("text/plain", pattern=r"^[\x20-\x7e]+$")


class OAuth(Section):
    token_url: WebAddress
    client_id: str
    client_secret: Secrets = Field(min_length=1)
    scope: str | None = None
    credentials_in: Literal["header", "body"] = "header"


class BasicAuth(Section):
    username: Secrets = Field(min_length=1)
    password: Secrets = ()


class HttpSettings(ProviderSettings):
    # Sent as a bearer token, unless a template puts {api_key} somewhere else.
    api_key: Secrets = ()
    secrets: dict[str, Secrets] = Field(default_factory=dict)
    basic_auth: BasicAuth | None = None
    oauth: OAuth | None = None
    headers: dict[str, str] = Field(default_factory=dict)

    has_inquiry: bool = True
    has_send: bool = True
    has_reversal: bool = True
    # Each provider reference is a payment of its own, and the reversal undoes only the one that it names.
    separate_references: bool = False
    legal_reference: str | None = None
    legal_key: str | None = None
    # The keys of `lookup` that name no one attempt, and those that choose an account at the provider.
    shared_lookup_keys: Annotated[tuple[str, ...], Listed] = ()
    account_lookup_keys: Annotated[tuple[str, ...], Listed] = ()

    inquiry: CallMapping | None = None
    send: CallMapping | None = None
    reversal: CallMapping | None = None
    reply: ReplyMapping | None = None
    callback: CallbackMapping = CallbackMapping()

    def calls(self) -> dict[str, CallMapping]:
        """Once one call is mapped, the provider is not the reference one, and has only the calls mapped."""
        mapped = {name: call for name in REFERENCE_CALLS if (call := getattr(self, name))}
        reference = REFERENCE_CALLS | ({"reversal": _ADDRESSED_REVERSAL} if self.separate_references else {})
        return {name: call for name, call in (mapped or reference).items() if getattr(self, f"has_{name}")}

    def reply_to(self, own: ReplyMapping) -> ReplyMapping:
        """A call's keys over the shared ones. With a status of its own, it inherits no default."""
        if self.reply is None and "status" in own.model_fields_set:
            return own
        return own.over(self.reply or REFERENCE_REPLY)


REFERENCE_REPLY = ReplyMapping(
    status="status",
    reference="transaction_id",
    amount="amount_minor",
    amount_unit="minor",
    currency="currency",
    provider_reference="provider_reference",
    code="code",
    advice_code="advice_code",
    captured="captured",
    paid="paid_minor",
    returned="returned_minor",
    disputed="disputed",
    kind="kind",
    statuses={
        "SUCCESS": "SUCCESS",
        "FAILED": "FAILED",
        "PROCESSING": "PROCESSING",
        "REVERSED": "REVERSED",
        "RETURNED": "RETURNED",
    },
    errors={404: {"NOT_FOUND": "NOT_FOUND"}},
)

_SENT: dict[str, Any] = {
    name: f"{{{name}}}" for name in ("transaction_id", "kind", "amount_minor", "currency", "request")
} | {"original_transaction_id": "{original_transaction_id:optional}"}

REFERENCE_CALLS = {
    "inquiry": CallMapping(method="GET", path="/transactions/{transaction_id}"),
    "send": CallMapping(
        method="POST",
        path="/transactions",
        headers={"Idempotency-Key": "{idempotency_key}"},
        body=_SENT,
        reply=ReplyMapping(errors={409: {ANY_STATUS: "PROCESSING"}}),
    ),
    "reversal": CallMapping(
        method="POST",
        path="/transactions/{transaction_id}/reversal",
        reply=ReplyMapping(errors={**REFERENCE_REPLY.errors, 422: {"NOT_REVERSIBLE": "NOT_REVERSIBLE"}}),
    ),
}
_ADDRESSED_REVERSAL = REFERENCE_CALLS["reversal"].model_copy(
    update={"body": {"provider_reference": "{provider_reference:optional}"}}
)
