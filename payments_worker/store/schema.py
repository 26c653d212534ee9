"""Every table as the migrations leave it. The migrations say why, and a test holds the two together."""

from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    MetaData,
    Numeric,
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    text,
)

metadata = MetaData(schema="payments_worker")

_ID = Text(collation="C")
_TIME = DateTime(timezone=True)


def _key(name: str, kind: Any, *rest: Any) -> Column[Any]:
    return Column(name, kind, *rest, primary_key=True, autoincrement=False)


def _identity() -> Column[int]:
    return Column("id", BigInteger, Identity(always=True), primary_key=True)


def _required(name: str, kind: Any, *rest: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, *rest, nullable=False, server_default=text(default) if default else None)


def _index(name: str, *columns: str, where: str | None = None, **options: Any) -> Index:
    return Index(name, *columns, postgresql_where=text(where) if where else None, **options)


payments = Table(
    "payments",
    metadata,
    _key("id", _ID),
    _required("version", Integer),
    _required("state", Text),
    _required("last_sequence", Integer),
    Column("cancelled_at", _TIME),
    Column("format", SmallInteger),
)

transactions = Table(
    "transactions",
    metadata,
    _key("id", _ID),
    _required("payment_id", _ID),
    _required("attempt", Integer),
    _required("provider", _ID),
    _required("kind", Text),
    _required("amount_minor", BigInteger),
    _required("currency", Text),
    _required("idempotency_key", Text),
    _required("origin", Text),
    _required("sent_at", _TIME),
    _required("reported_at", _TIME),
    _required("state", Text),
    # Only the release before the books reads or writes this.
    _required("progress", JSON, default="'{}'"),
    Column("timeout_type", Text),
    Column("duration_ms", Integer),
    Column("segment", Text),
    Column("merchant_id", _ID),
    Column("order_id", _ID),
    Column("original_transaction_id", _ID),
    Column("previous_transaction_id", _ID),
    Column("method_fingerprint", _ID),
    _required("renewal", Boolean),
    Column("lookup", JSON),
    Column("metadata", JSON),
    Column("sealed_request", Text),
    Column("sealed_alternates", JSON),
    Column("code", Text),
    Column("decline_class", Text),
    Column("provider_reference", _ID),
    Column("captured", Boolean),
    Column("decided_by", Text),
    Column("closed_at", _TIME),
    _required("focused", Boolean),
    Column("key_is_known", Boolean),
    Column("expected_by", _TIME),
    Column("traceparent", Text),
    Column("opening_key", Text),
    Column("reported_payment_id", _ID),
    Column("reported", Boolean),
    Column("polled", Boolean),
    Column("books", JSON),
    Column("paid_minor", BigInteger),
    Column("returned_minor", BigInteger),
    Column("taken_back", Boolean),
    Column("contested", Boolean),
    Column("listed", Boolean),
    Column("resolved_by", Text),
    Column("version", Integer),
    Column("inquiring", JSON),
    Column("sending", JSON),
    Column("reversing", JSON),
    Column("intent", JSON),
    Column("doubting", JSON),
    Column("told", JSON),
    Column("acknowledged", Boolean),
    Column("gave_up", Boolean),
    Column("unanswered", Integer),
    Column("retry_not_before", _TIME),
    Column("renew_at", _TIME),
    Column("review_at", _TIME),
    UniqueConstraint("payment_id", "attempt"),
    _index("transactions_by_time", "reported_at"),
    _index("transactions_by_order", "order_id", where="order_id IS NOT NULL"),
    _index("transactions_by_merchant", "merchant_id", "reported_at", where="merchant_id IS NOT NULL"),
    _index("transactions_by_method", "method_fingerprint", where="method_fingerprint IS NOT NULL"),
)

work = Table(
    "work",
    metadata,
    _key("transaction_id", _ID),
    _required("payment_id", _ID),
    _required("provider", _ID),
    _required("queue", _ID),
    Column("due_at", _TIME),
    Column("review_at", _TIME),
    _required("reported_at", _TIME),
    _required("state", Text),
    Column("leased_until", _TIME),
    Column("hold", _ID),
    Column("held_since", _TIME),
    Column("account", _ID),
    Column("kind", _ID),
    _index("work_held", "provider", "hold", "account", "kind", "held_since", where="hold IS NOT NULL"),
    _index("work_due", "provider", "queue", "due_at", where="due_at IS NOT NULL"),
    _index("work_by_time", "reported_at"),
    _index("work_focused_by_time", "reported_at", where="queue = 'payments.focused'"),
    _index("work_rare_by_time", "reported_at", where="state <> 'TIMEOUT'"),
    _index("work_to_review", "review_at", where="review_at IS NOT NULL"),
)

history = Table(
    "history",
    metadata,
    _identity(),
    _key("payment_id", _ID),
    Column("transaction_id", _ID),
    _required("at", _TIME),
    _required("action", Text),
    _required("source", Text),
    Column("state", Text),
    Column("reason", Text),
    Column("actor", Text),
    Column("previous_state", Text),
    Column("status", Text),
    Column("code", Text),
    Column("provider_reference", _ID),
    Column("duration_ms", Integer),
    PrimaryKeyConstraint("payment_id", "id"),
    _index(
        "history_by_provider_reference",
        "provider_reference",
        postgresql_using="brin",
        postgresql_ops={
            "provider_reference": "text_bloom_ops(n_distinct_per_range = 1500, false_positive_rate = 0.0002)"
        },
        postgresql_with={"pages_per_range": 48},
    ),
)

events = Table(
    "events",
    metadata,
    Column("position", BigInteger, primary_key=True),
    _required("payment_id", _ID),
    _required("sequence", Integer),
    _required("type", Text),
    _required("created_at", _TIME),
    _required("data", JSON),
    UniqueConstraint("payment_id", "sequence"),
)

deliveries = Table(
    "deliveries",
    metadata,
    _key("payment_id", _ID),
    _required("next_sequence", Integer),
    _required("last_sequence", Integer),
    _required("due_at", _TIME),
    Column("leased_until", _TIME),
    _required("failures", Integer, default="0"),
    Column("last_error", Text),
    _index("deliveries_due", "due_at"),
)

failed_deliveries = Table(
    "failed_deliveries",
    metadata,
    _key("payment_id", _ID),
    _key("sequence", Integer),
    _required("failed_at", _TIME),
    _required("error", Text),
)

inbox = Table(
    "inbox",
    metadata,
    _identity(),
    _required("transaction_id", _ID),
    Column("payment_id", _ID),
    _required("evidence", JSON),
    _required("received_at", _TIME),
    Column("retry_at", _TIME),
    Column("expires_at", _TIME),
    Column("settle", JSON),
    _index("inbox_by_transaction", "transaction_id"),
    _index("inbox_by_payment", "payment_id", where="payment_id IS NOT NULL"),
    _index("inbox_to_retry", "retry_at", where="retry_at IS NOT NULL"),
    _index("inbox_unmatched", "received_at", where="retry_at IS NULL AND expires_at IS NULL"),
    _index("inbox_expiring", "expires_at", where="retry_at IS NULL AND expires_at IS NOT NULL"),
)

cases = Table(
    "cases",
    metadata,
    _identity(),
    _required("reason", Text),
    Column("transaction_id", _ID),
    Column("payment_id", _ID),
    Column("provider", _ID),
    _required("detail", Text),
    _required("opened_at", _TIME),
    Column("closed_at", _TIME),
    Column("resolution", Text),
    Column("actor", Text),
    _index("cases_open", "transaction_id", "reason", where="closed_at IS NULL", unique=True),
    _index(
        "cases_open_by_age",
        "id",
        where="closed_at IS NULL",
        postgresql_include=["provider", "reason", "opened_at"],
    ),
    _index("cases_by_payment", "payment_id"),
)

provider_modes = Table(
    "provider_modes",
    metadata,
    _key("provider", _ID),
    _required("mode", Text),
)

operator_actions = Table(
    "operator_actions",
    metadata,
    _identity(),
    _required("at", _TIME),
    _required("actor", Text),
    _required("action", Text),
    _required("subject", Text),
    _required("reason", Text),
)

heartbeats = Table(
    "heartbeats",
    metadata,
    _key("name", _ID),
    _required("at", _TIME),
)

continuity = Table(
    "continuity",
    metadata,
    _key("is_only", Boolean),
    _required("id", Text),
    _required("table_oid", BigInteger),
    _required("mark", BigInteger),
    _required("position", BigInteger),
    Column("restored_at", _TIME),
    Column("safe_position", BigInteger),
    CheckConstraint("is_only"),
)

controls = Table(
    "controls",
    metadata,
    _required("provider", _ID),
    _required("account", _ID),
    _required("kind", _ID),
    _required("rank", SmallInteger),
    _required("at", _TIME),
    _required("transaction_id", _ID),
    _index("controls_latest", "provider", "account", "kind", "rank", "at"),
)

lookups = Table(
    "lookups",
    metadata,
    _key("provider", _ID),
    _key("account", _ID),
    _key("kind", _ID),
    Column("found_at", _TIME),
    Column("missed_at", _TIME),
    Column("blind_at", _TIME),
    Column("ask_after", _TIME),
)

allowances = Table(
    "allowances",
    metadata,
    _key("provider", _ID),
    _key("scope", _ID),
    _key("transaction_id", _ID),
    Column("at", _TIME),
    _index("allowances_counted", "provider", "scope", "at", where="at IS NOT NULL"),
)

settlement_runs = Table(
    "settlement_runs",
    metadata,
    _identity(),
    _required("provider", _ID),
    _required("source", Text),
    _required("at", _TIME),
    _required("days", ARRAY(Date)),
    _required("rows", Integer),
    _required("matched", Integer),
    _required("resolved", Integer),
    _required("deferred", Integer),
    _required("not_ours", Integer),
    _required("exceptions", JSON),
    _required("totals", JSON),
    Column("stage", Text),
    Column("merchant_id", _ID),
    _index("settlement_runs_by_provider", "provider", "id"),
)

settlement_subjects = Table(
    "settlement_subjects",
    metadata,
    _key("run_id", BigInteger, ForeignKey(settlement_runs.c.id, ondelete="CASCADE")),
    _key("transaction_id", _ID),
)

settlement_exceptions = Table(
    "settlement_exceptions",
    metadata,
    _key("run_id", BigInteger, ForeignKey(settlement_runs.c.id, ondelete="CASCADE")),
    _key("number", Integer),
    _required("kind", Text),
    _required("transaction_id", _ID),
    Column("payment_id", _ID),
    Column("line", Integer),
    _required("amount_minor", BigInteger),
    _required("currency", Text),
    _required("detail", Text),
)

settlement_pulls = Table(
    "settlement_pulls",
    metadata,
    _key("provider", _ID),
    Column("merchant_id", _ID, primary_key=True, server_default=text("''")),
    _key("day", Date),
    Column("due_at", _TIME),
    Column("error", Text),
)

accounts = Table(
    "accounts",
    metadata,
    _key("provider", _ID),
    _key("merchant_id", _ID),
    _required("sealed", Text),
    _required("changed_at", _TIME),
    _required("changed_by", Text),
    Column("refused_at", _TIME),
    _required("revision", BigInteger, Identity(always=True)),
)

measure_deltas = Table(
    "measure_deltas",
    metadata,
    _required("at", _TIME),
    _required("counts", JSON),
)

measure_totals = Table(
    "measure_totals",
    metadata,
    _key("provider", _ID),
    _key("name", _ID),
    _key("label", _ID),
    _required("value", Numeric),
    _required("changed_at", _TIME),
)

measure_periods = Table(
    "measure_periods",
    metadata,
    _key("span_seconds", Integer),
    _key("name", _ID),
    _key("at", _TIME),
    _key("provider", _ID),
    _key("label", _ID),
    _required("value", BigInteger),
)

open_ages = Table(
    "open_ages",
    metadata,
    _key("provider", _ID),
    _key("name", _ID),
    _key("second", BigInteger),
    _required("value", BigInteger),
    _index("open_ages_emptied", "second", where="value = 0"),
)

provider_health = Table(
    "provider_health",
    metadata,
    _key("provider", _ID),
    _required("assessed_at", _TIME),
    _required("health", Double),
    Column("finding", Text),
    Column("answer_p99_seconds", Double),
    Column("opened_at", _TIME),
    Column("closes_at", _TIME),
    Column("probe_at", _TIME),
    _required("ramp_calls", BigInteger, default="0"),
)

alerts = Table(
    "alerts",
    metadata,
    _identity(),
    _required("rule", Text),
    _required("provider", _ID),
    _required("team", Text),
    _required("summary", Text),
    _required("count", BigInteger),
    _required("fired_at", _TIME),
    Column("cleared_at", _TIME),
    Column("peak_count", BigInteger),
    Column("peak_summary", Text),
    Column("mark", BigInteger),
    Column("told_mark", BigInteger),
    Column("told_at", _TIME),
    _required("repeats", Integer, default="0"),
    _index("alerts_firing", "rule", "provider", where="cleared_at IS NULL", unique=True),
)

notifications = Table(
    "notifications",
    metadata,
    _identity(),
    _required("alert_id", BigInteger, ForeignKey(alerts.c.id, ondelete="CASCADE")),
    _required("all_clear", Boolean),
    Column("kind", Text),
    Column("summary", Text),
    _required("destination", Text),
    _required("created_at", _TIME),
    _required("due_at", _TIME),
    _required("failures", Integer, default="0"),
)

source_rows = Table(
    "source_rows",
    metadata,
    _key("digest", BigInteger),
)
