import pytest
import structlog
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from structlog.testing import capture_logs

from payments_worker import Client
from payments_worker.services.writing import apply
from payments_worker.telemetry import tracing
from tests.adoption.conftest import served
from tests.client.conftest import serve
from tests.support import config

__all__ = ["serve", "served"]

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = f"00-{TRACE}-00f067aa0ba902b7-01"


@pytest.fixture
def sent(served, monkeypatch):
    """The host and the traceparent of each request that we make."""
    seen, answer = [], served._serve

    def note(request):
        seen.append((request.url.split("/")[2], request.headers.get("traceparent")))
        return answer(request)

    monkeypatch.setattr(served, "_serve", note)
    for name in tracing._ENDPOINTS:
        monkeypatch.delenv(name, raising=False)
    tracing.tracer.cache_clear()
    served.seed("t")
    yield seen
    tracing.tracer.cache_clear()


@pytest.mark.parametrize("as_header", [False, True])
def test_a_reports_trace_reaches_the_logs_the_provider_and_the_events(served, sent, monkeypatch, as_header):
    field, header = ({}, {"traceparent": PARENT})[:: 1 if as_header else -1]
    monkeypatch.setattr(apply, "log", structlog.get_logger())

    with capture_logs() as logs:
        served.api.post("/v1/timeouts", json=served.fields("t", **field), headers=header)
        served.run(seconds=1)

    assert set(sent) == {("van_a", PARENT), ("gateway", PARENT)}
    assert {each.get("trace_id") for each in logs if each["event"].startswith("transaction.")} == {TRACE}


@pytest.mark.parametrize("bad", [f"{PARENT}\r\nx: y", f"00-{'0' * 32}-00f067aa0ba902b7-01", 7, None])
def test_a_malformed_one_is_ignored_and_costs_no_report(served, sent, bad):
    served.report("t", traceparent=bad)
    served.run(seconds=1)

    assert (served.state("t"), {each for _, each in sent}) == ("SUCCESS", {None})


def test_a_later_version_is_read_as_ours():
    assert tracing.read_traceparent(f"01{PARENT[2:]}-more") == PARENT
    assert tracing.read_traceparent(f"{PARENT}-more") is None


def test_the_gateways_own_trace_gets_our_spans_at_its_collector(served, sent, serve, monkeypatch):
    collector = serve((200, b""))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    served.script("t", inquiries=("reply_lost",))
    gateway = TracerProvider(shutdown_on_exit=False).get_tracer("gateway")

    with gateway.start_as_current_span("checkout") as checkout, Client(served.url, config.GATEWAY) as client:
        client.report_timeout(**served.fields("t"))
    served.run(minutes=1)
    tracing.tracer().span_processor.shutdown()

    exports = [ExportTraceServiceRequest.FromString(each.body) for each in collector.seen]
    spans = [span for each in exports for span in each.resource_spans[0].scope_spans[0].spans]
    ours = checkout.get_span_context()
    assert {(each.trace_id, each.parent_span_id) for each in spans} == {
        (ours.trace_id.to_bytes(16), ours.span_id.to_bytes(8))
    }
    assert [(each.name, each.status.message) for each in spans if each.name != "event"] == [
        ("inquiry", "NoReply"),
        ("inquiry", ""),
    ]
    assert [each.span_id.hex() for each in spans] == [header.split("-")[2] for _, header in sent]
