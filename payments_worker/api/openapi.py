"""Describing routes in the OpenAPI document, from the types that they really read and write."""

from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI
from pydantic import BaseModel

from .problems import MEDIA_TYPE, ProblemDocument

_REFERENCE = "#/components/schemas/"
_schemas: dict[str, Any] = {}


def described(
    replies: dict[int, Any],
    *problems: int,
    body: type[BaseModel] | None = None,
    items_max: int | None = None,
    token: bool = True,
) -> dict[str, Any]:
    """Options for a route: its replies by status, the problems particular to it, and its body."""
    statuses = {*problems, 422, 503, *((401, 403) if token else ()), *((413,) if body else ())}
    responses = {status: _response(status, kind, "application/json") for status, kind in replies.items()}
    responses |= {status: _response(status, ProblemDocument, MEDIA_TYPE) for status in sorted(statuses)}
    options: dict[str, Any] = {"status_code": next(iter(replies)), "responses": responses}
    if body:
        schema = body.model_json_schema(ref_template=_REFERENCE + "{model}")
        _schemas.update(schema.pop("$defs", {}))
        if items_max:
            schema = {"type": "array", "items": schema, "maxItems": items_max}
        content = {"application/json": {"schema": schema}}
        options["openapi_extra"] = {"requestBody": {"required": True, "content": content}}
    return options


def add_schemas(app: FastAPI) -> None:
    generate = app.openapi

    def with_schemas() -> dict[str, Any]:
        document = generate()
        document.setdefault("components", {}).setdefault("schemas", {}).update(_schemas)
        return document

    app.openapi = with_schemas  # type: ignore[method-assign]


def _response(status: int, kind: Any, media_type: str) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE + "{name}")
    _schemas.update(components)
    return {"description": HTTPStatus(status).phrase, "content": {media_type: {"schema": schema}}}
