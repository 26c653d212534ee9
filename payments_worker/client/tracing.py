"""Hands the gateway's current OpenTelemetry trace on with a report."""

import sys


def trace_headers() -> dict[str, str]:
    # A gateway that has not loaded OpenTelemetry has no trace.
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not (span := trace.get_current_span().get_span_context()).is_valid:
        return {}
    return {"traceparent": f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"}
