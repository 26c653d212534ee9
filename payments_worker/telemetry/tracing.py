"""W3C trace context, and OpenTelemetry spans where an exporter is configured. Nothing loads until then."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import structlog

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

HEADER = "traceparent"

_TRACEPARENT = re.compile(
    r"(?!ff)([0-9a-f]{2})-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?"
)
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")

log = structlog.get_logger()


def read_traceparent(value: object) -> str | None:
    """In version 00, or None. As the standard asks, a malformed one is ignored: it must not cost a report."""
    found = _TRACEPARENT.fullmatch(value.strip()) if isinstance(value, str) else None
    return f"00-{found[2]}" if found and not (found[1] == "00" and found[3]) else None


def log_fields(traceparent: str) -> dict[str, str]:
    return {"trace_id": traceparent[3:35]}


@cache
def tracer() -> "Tracer | None":
    if not any(map(os.environ.get, _ENDPOINTS)) or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        name = os.environ.get("OTEL_SERVICE_NAME") or "payments-worker"
        provider = TracerProvider(resource=Resource.create({"service.name": name}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except ImportError:
        log.warning("tracing.off", cause="an exporter is configured; install payments-worker[tracing]")
        return None
    except Exception as error:
        # Payments matter more than their spans.
        log.error("tracing.off", cause="check the OTEL_ variables", exc_info=error)
        return None
    return provider.get_tracer("payments_worker")


@contextmanager
def span(name: str, parent: str, attributes: Mapping[str, str]) -> Iterator[str]:
    """Gives the traceparent to send. The span is never made current, as many calls share one thread."""
    if (exporting := tracer()) is None:
        yield parent
        return
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    propagator, carrier = TraceContextTextMapPropagator(), {HEADER: parent}
    started = exporting.start_span(name, propagator.extract(carrier), trace.SpanKind.CLIENT, attributes)
    propagator.inject(carrier, trace.set_span_in_context(started))
    try:
        yield carrier[HEADER]
    except Exception as error:
        # Its class alone: its text may hold an address with a key in it.
        started.set_status(trace.StatusCode.ERROR, type(error).__name__)
        raise
    finally:
        started.end()
