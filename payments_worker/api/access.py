"""Bearer tokens, by role."""

from hashlib import sha256
from typing import Annotated, Any, NamedTuple

from fastapi import Depends
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from ..settings.access import Tokens
from .problems import Problem


class Caller(NamedTuple):
    role: str
    name: str


class TokenBook:
    def __init__(self, tokens: Tokens) -> None:
        self._callers = {_digest(token): Caller(role, name) for token, role, name in tokens.holders()}

    def caller(self, token: str) -> Caller | None:
        # Looked up by digest, so that the time taken says nothing about any token.
        return self._callers.get(_digest(token))


class _Roles(HTTPBearer):
    def __init__(self, *roles: str) -> None:
        super().__init__(scheme_name="token")
        self._roles = roles

    async def __call__(self, request: HTTPConnection) -> Any:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        caller = request.app.state.tokens.caller(token.strip()) if scheme.lower() == "bearer" else None
        if caller is None:
            detail = "Send Authorization: Bearer TOKEN, with a token from [tokens]."
            raise Problem(401, detail, {"WWW-Authenticate": "Bearer"})
        if caller.role not in self._roles:
            raise Problem(
                403, f"This needs the role {' or '.join(self._roles)}; your token's is {caller.role}."
            )
        return caller


Gateway = Annotated[Caller, Depends(_Roles("gateway"))]
Operator = Annotated[Caller, Depends(_Roles("operator"))]
GatewayOrOperator = Annotated[Caller, Depends(_Roles("gateway", "operator"))]
AnyRole = Annotated[Caller, Depends(_Roles("gateway", "operator", "viewer"))]


def _digest(token: str) -> bytes:
    return sha256(token.encode(errors="replace")).digest()
