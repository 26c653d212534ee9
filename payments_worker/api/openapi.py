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
    """Options for a route: its replies by status, the problems particular to it, and its body.

    A reply is a type, or the media type of one that is not JSON.
    """
    statuses = {*problems, *((401, 503) if token else ()), *((403, 408, 413, 422) if body else ())}
    kinds = dict.fromkeys(sorted(statuses), ProblemDocument) | replies
    responses: dict[int | str, Any] = {
        status: {"description": HTTPStatus(status).phrase, "content": _content(status, kinds[status])}
        for status in sorted(kinds)
    }
    responses["default"] = {
        "description": "400 for broken HTTP, 431 for oversize headers, 500 for a fault of ours.",
        "content": _content(500, ProblemDocument),
    }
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


def raw_content(media_type: str) -> dict[str, Any]:
    return {media_type: {"schema": {}}}


def _content(status: int, kind: Any) -> dict[str, Any]:
    if isinstance(kind, str):
        return raw_content(kind)
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE + "{name}")
    _schemas.update(components)
    return {MEDIA_TYPE if status >= 400 else "application/json": {"schema": schema}}
