"""Picks values out of a JSON or form body, by JMESPath."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature
from jmespath.parser import ParsedResult

from ...settings import ConfigurationError
from .mapping import Encoding
from .templates import Given, Render, Templates, as_text

Pick = Callable[[Any, Given | None], Any]

_PLACEHOLDER = re.compile(r"\{[a-z_][^{}]*\}")
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,8})?")
_decode_json = msgspec.json.Decoder(float_hook=Decimal).decode


def decode(encoding: Encoding, body: bytes) -> Any:
    """The body's fields, or None if it is not in that encoding."""
    try:
        if encoding == "json":
            return _decode_json(body)
        return dict(
            parse_qsl(body.decode(), keep_blank_values=True, strict_parsing=True, max_num_fields=1000)
        )
    except (ValueError, ArithmeticError, RecursionError):
        return None


def as_decimal(value: object) -> Decimal | None:
    """A number, or text that is one, read exactly."""
    text = scalar(value) or ""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


class _Functions(Functions):
    @signature({"types": []}, {"types": []})
    def _func_subtract(self, left: object, right: object) -> int | Decimal | None:
        if type(left) is int and type(right) is int:
            return left - right
        first, second = as_decimal(left), as_decimal(right)
        return None if first is None or second is None else first - second


_OPTIONS = jmespath.Options(custom_functions=_Functions())


def compile_path(key: str, expression: str | None, templates: Templates | None = None) -> Pick:
    """A placeholder fills a literal of the parsed path, so no value can change what the path does."""
    if not expression:
        return lambda *_: None
    try:
        parsed = jmespath.compile(expression).parsed
    except JMESPathError:
        raise ConfigurationError(f"{key}: not a JMESPath expression") from None
    _check_functions(key, parsed)
    fill = _filler(key, parsed, templates)
    if parsed["type"] == "field" and fill is None:
        # Most paths are one name, and interpreting them would cost more than the rest of the reading.
        name = parsed["value"]
        return lambda document, _: document.get(name) if type(document) is dict else None

    def search(document: Any, given: Given | None) -> Any:
        tree = fill(given) if fill and given else parsed
        try:
            return ParsedResult(expression, tree).search(document, _OPTIONS)
        except (JMESPathError, TypeError):
            return None

    return search


def _filler(key: str, node: Any, templates: Templates | None) -> Render | None:
    """Makes a copy of the node with its placeholders filled in. None if it holds none."""
    if not isinstance(node, dict):
        return None
    if node["type"] in ("literal", "field") and _PLACEHOLDER.search(as_text(node["value"])):
        if templates is None:
            raise ConfigurationError(
                f"{key}: a callback is about no known transaction, so has no placeholders"
            )
        value = (templates.text if node["type"] == "field" else templates.tree)(key, node["value"])
        return lambda given: node | {"value": value(given)}
    children = [(child, _filler(key, child, templates)) for child in node["children"]]
    if not any(fill for _, fill in children):
        return None
    return lambda given: node | {"children": [fill(given) if fill else child for child, fill in children]}


def _check_functions(key: str, node: Any) -> None:
    """JMESPath would find a misspelt function only when a reply came."""
    if not isinstance(node, dict):
        return
    if node["type"] == "function_expression":
        name, given = node["value"], len(node["children"])
        if (function := getattr(_Functions, f"_func_{name}", None)) is None:
            raise ConfigurationError(f"{key}: JMESPath has no function {name}()")
        takes = function.signature
        if given < len(takes) or (given > len(takes) and not takes[-1].get("variadic")):
            raise ConfigurationError(f"{key}: the wrong number of arguments for {name}()")
    for child in node["children"]:
        _check_functions(key, child)


def scalar(value: object) -> str | None:
    if type(value) is str:
        return value
    return str(value).lower() if isinstance(value, (int, Decimal)) else None
