"""Picks values out of a JSON or form body, by JMESPath."""

from collections.abc import Callable
from decimal import Decimal
from operator import methodcaller
from typing import Any
from urllib.parse import parse_qsl

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from ...settings import ConfigurationError
from .mapping import Encoding

Pick = Callable[[Any], Any]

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


def compile_path(key: str, expression: str | None) -> Pick:
    if expression is None:
        return lambda _: None
    try:
        compiled = jmespath.compile(expression)
    except JMESPathError:
        raise ConfigurationError(f"{key}: not a JMESPath expression") from None
    tree = compiled.parsed
    _check_functions(key, tree)
    if tree["type"] == "field":
        # Most paths are one name, and interpreting them would cost more than the rest of the reading.
        get = methodcaller("get", tree["value"])
        return lambda document: get(document) if type(document) is dict else None

    def search(document: Any) -> Any:
        try:
            return compiled.search(document)
        except (JMESPathError, TypeError):
            return None

    return search


def _check_functions(key: str, node: Any) -> None:
    """JMESPath would find a misspelt function only when a reply came."""
    if not isinstance(node, dict):
        return
    if node["type"] == "function_expression":
        name, given = node["value"], len(node["children"])
        if (function := getattr(Functions, f"_func_{name}", None)) is None:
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
