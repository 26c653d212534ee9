import json
import re
from contextlib import nullcontext

import pytest
import schemathesis
from hypothesis import given
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from payments_worker.api.app import create_app
from tests.limits.fuzzing import tries
from tests.support import config

CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
OURS = {"provider": "van_a", "currency": "EUR", "sent_at": "2027-01-04T09:00:00Z"}


@pytest.fixture
def busy(world):
    """Something in every list, so that each schema meets a real value."""
    world.seed("paid")
    world.seed("odd", amount_minor=1)
    world.seed("declined", status="FAILED", code="05")
    for name in ("paid", "odd", "declined", "absent"):
        world.report(name, metadata={"cart": [1]}, request={"card": "tok"}, lookup={"day": "1"})
    world.run(minutes=20)
    assert world.cases()
    return world


def conforms(case, response):
    assert str(response.status_code) in case.operation.definition.raw["responses"], response.text
    case.validate_response(response, checks=CHECKS)


def test_every_route_answers_generated_requests_as_the_document_says(busy):
    app = create_app(busy.core)
    # Schemathesis never ends a lifespan, so the watchdog would outlive the test.
    app.router.lifespan_context = lambda _: nullcontext()
    schema = schemathesis.openapi.from_asgi("/openapi.json", app)
    succeeded, operations = set(), [each.ok() for each in schema.get_all_operations()]

    for operation in operations:
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @tries(8)
        @given(st.one_of(modes), st.sampled_from(["paid", "odd", "declined", "absent", None]))
        def answers(case, known):
            if known:
                # The document cannot name this installation's providers and ids.
                case.path_parameters = dict.fromkeys(case.path_parameters, known)
                for body in case.body if isinstance(case.body, list) else [case.body]:
                    if isinstance(body, dict):
                        body.update({name: OURS[name] for name in OURS.keys() & body.keys()})
            response = case.call(headers=config.bearer(config.GATEWAY))
            conforms(case, response)
            if response.status_code < 300:
                succeeded.add(case.operation.path)

        answers()

    assert succeeded >= {each.path for each in operations if each.method == "get"}


def test_refusals_and_acknowledgements_are_in_the_document(busy):
    schema = schemathesis.openapi.from_dict(busy.api.get("/openapi.json").json())
    names = {"payment_id": "p", "provider": "van_a"}
    for path, status, response in [
        ("payments/{payment_id}/attempts", 201, busy.attempt("new")),
        ("payments/{payment_id}/attempts", 409, busy.attempt("paid")),
        ("callbacks/{provider}", 200, busy.callback("paid", "SUCCESS")),
        ("evidence", 202, busy.tell("paid", "SUCCESS")),
        ("timeouts", 202, busy.api.post("/v1/timeouts", json=busy.fields("t"))),
        ("timeouts/batch", 200, busy.api.post("/v1/timeouts/batch", json=[busy.fields("t"), {}])),
    ]:
        assert response.status_code == status
        conforms(schema[f"/v1/{path}"]["POST"].Case(path_parameters=names), response)

    for operation in (each.ok() for each in schema.get_all_operations()):
        for token in ("wrong", config.VIEWER):
            path = re.sub(r"\{.*?\}", "x", operation.path)
            response = busy.api.request(operation.method, path, headers=config.bearer(token))
            assert str(response.status_code) in operation.definition.raw["responses"], path


def test_operations_have_short_distinct_ids_and_every_reference_resolves(world):
    document = world.api.get("/openapi.json").json()
    ids = [each["operationId"] for path in document["paths"].values() for each in path.values()]
    named = set(re.findall(r"#/components/schemas/(\w+)", json.dumps(document)))

    schemathesis.openapi.from_dict(document).validate()
    assert len(set(ids)) == len(ids)
    assert {"report_timeout", "report_batch", "open_attempt"} <= set(ids)
    assert named == set(document["components"]["schemas"])
