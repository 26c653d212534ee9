"""The keys that describe a provider's protocol."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import Field, FilePath, JsonValue, field_validator

from ...domain.money import EXPONENTS
from ...settings.provider import ProviderSettings
from ...settings.values import Listed, PositiveDuration, Secrets, Section, WebAddress

Encoding = Literal["json", "form"]
# The provider's status to one of ours, or to the name of the step that follows.
StatusTable = dict[str, str]

ANY_STATUS = "*"
ANY_CURRENCY = "*"
OUR_REFERENCE = "{transaction_id}"


class ReplyMapping(Section):
    encoding: Encoding = "json"
    # JMESPath expressions. An empty one takes an inherited one away.
    select: str | None = None
    incomplete: str | None = None
    found: str | None = None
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
    movement_id: str | None = None
    undone: str | None = None
    disputed: str | None = None
    kind: str | None = None
    may_still_succeed: str | None = None

    expected_reference: str = OUR_REFERENCE
    # No default: a guess could make 10.00 match 1,000.
    amount_unit: Literal["minor", "major"] | None = None
    amount_optional: bool = False
    decline_table: Literal["iso8583", "none"] = "iso8583"
    # In a 2xx reply, and under each 4xx status.
    statuses: StatusTable = Field(default_factory=dict)
    errors: dict[int, StatusTable] = Field(default_factory=dict)
    # What it means that the selected list has no row of ours.
    absent: str | None = None

    @field_validator("may_still_succeed", mode="before")
    @classmethod
    def _flag_as_path(cls, value: object) -> object:
        word = str(value).lower()
        return f"`{word}`" if word in ("true", "false") else value

    def over(self, shared: "ReplyMapping") -> "ReplyMapping":
        return shared.model_copy(update={key: getattr(self, key) for key in self.model_fields_set})


class StepMapping(Section):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    query: dict[str, str | int] = Field(default_factory=dict)
    headers: dict[str, str] = Field(default_factory=dict)
    encoding: Encoding = "json"
    body: dict[str, JsonValue] | None = None
    # Start the body from the stored request's fields. Those in `body` replace them.
    body_from_request: bool = False
    reply: ReplyMapping = ReplyMapping()
    then: "dict[str, StepMapping]" = Field(default_factory=dict)


class CallMapping(StepMapping):
    # Made in this call's place, when the report lacks a value that this one needs.
    otherwise: "CallMapping | None" = None
    # For an inquiry: when the report lacks what to ask by, the rules may resend instead.
    replay: bool = False


class Calls(Section):
    inquiry: CallMapping | None = None
    send: CallMapping | None = None
    reversal: CallMapping | None = None
    reply: ReplyMapping | None = None

    def mapped(self) -> dict[str, CallMapping]:
        return {name: call for name in ("inquiry", "send", "reversal") if (call := getattr(self, name))}


class Signature(Section):
    signature: str
    message: str = "{body}"
    prefix: str = ""
    encoding: Literal["hex", "base64"] = "hex"
    timestamp: str | None = None
    timestamp_unit: Literal["s", "ms"] = "s"
    tolerance: PositiveDuration = timedelta(minutes=5)


class Hmac(Signature):
    algorithm: Literal["sha256", "sha384", "sha512", "sha1"] = "sha256"
    secret_encoding: Literal["text", "hex", "base64"] = "text"


class PublicKey(Signature):
    # PEM public keys or certificates. Any of them may have signed, as during a rotation.
    files: Annotated[tuple[FilePath, ...], Listed] = Field(min_length=1)
    encoding: Literal["hex", "base64"] = "base64"
    algorithm: Literal["sha256", "sha384", "sha512"] = "sha256"
    padding: Literal["pkcs1", "pss"] = "pkcs1"


class CallbackMapping(Section):
    # A signed callback follows Standard Webhooks, unless `hmac` or `public_key` describes another scheme.
    signed: bool = True
    hmac: Hmac | None = None
    public_key: PublicKey | None = None
    hints_only: bool = False
    items: str | None = None
    reply: ReplyMapping = ReplyMapping()
    acknowledgement: str = ""
    acknowledgement_type: str = Field("text/plain", pattern=r"^[\x20-\x7e]+$")


class OAuth(Section):
    account_keys: ClassVar[tuple[str, ...]] = ("client_id",)

    token_url: WebAddress
    client_id: str
    client_secret: Secrets = Field(min_length=1)
    scope: str | None = None
    credentials_in: Literal["header", "body"] = "header"


class BasicAuth(Section):
    username: Secrets = Field(min_length=1)
    password: Secrets = ()


class HttpSettings(ProviderSettings, Calls):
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

    # The decimals of the provider's amounts, where they are not those of ISO 4217.
    decimals: dict[str, Annotated[int, Field(ge=0, le=8)]] = Field(default_factory=dict)

    # A kind with a section of its own has only the calls in it.
    charge: Calls | None = None
    transfer: Calls | None = None
    capture: Calls | None = None
    void: Calls | None = None
    refund: Calls | None = None
    callback: CallbackMapping = CallbackMapping()

    @field_validator("decimals")
    @classmethod
    def _for_each_currency(cls, given: dict[str, int]) -> dict[str, int]:
        named = {currency.upper(): places for currency, places in given.items() if currency != ANY_CURRENCY}
        if unknown := sorted(named.keys() - EXPONENTS.keys()):
            raise ValueError(f'{unknown[0]} is not an ISO 4217 code, nor "{ANY_CURRENCY}"')
        return (dict.fromkeys(EXPONENTS, given[ANY_CURRENCY]) if ANY_CURRENCY in given else {}) | named

    @property
    def shared_lookups(self) -> set[str]:
        return {f"lookup.{key}" for key in self.shared_lookup_keys + self.account_lookup_keys}
