"""Carries a report's trace into the requests that we make because of it."""

from contextlib import nullcontext
from dataclasses import replace

from ..telemetry import tracing
from .messages import NoReply, Operation, Request, T, reaches_peer


def traced(operation: Operation[T], traceparent: str | None, name: str, **attributes: str) -> Operation[T]:
    """Each step that reaches the peer gets a span, and each request the header."""
    if traceparent is None:
        return operation
    # Loaded now, and not on the transport's event loop.
    tracing.tracer()
    return _in_trace(operation, traceparent, str(name), attributes)


def _in_trace(operation: Operation[T], parent: str, name: str, attributes: dict[str, str]) -> Operation[T]:
    try:
        step = next(operation)
        while True:
            span = tracing.span(name, parent, attributes) if reaches_peer(step) else nullcontext(parent)
            try:
                with span as traceparent:
                    if isinstance(step, Request):
                        step = replace(step, headers={**step.headers, tracing.HEADER: traceparent})
                    reply = yield step
            except NoReply as error:
                step = operation.throw(error)
            else:
                step = operation.send(reply)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        operation.close()
