"""What goes in the Authorization header."""

from functools import partial
from urllib.parse import quote_plus

from ...settings import ConfigurationError
from ...settings.values import reveal
from ...transport.messages import Operation, Request
from ..payloads import FORM, basic_authorization
from ..replies import Unanswered, read_json
from ..tokens import Token, Tokens
from .calls import RequestBuilder, encode_form
from .mapping import HttpSettings, OAuth

_LIFETIME_SECONDS_DEFAULT = 300
_LIFETIME_SECONDS_MAX = 366 * 86400
# The part of its lifetime for which a token is used.
_RENEWED_AFTER = 0.8


def fixed_authorization(settings: HttpSettings, builders: list[RequestBuilder]) -> str | None:
    is_bearer = bool(settings.api_key) and not any("api_key" in each.placeholders for each in builders)
    ways = {
        "api_key": is_bearer,
        "basic_auth": settings.basic_auth,
        "oauth": settings.oauth,
        "headers.Authorization": any("Authorization" in each.header_names for each in builders),
    }
    if len(chosen := [name for name, way in ways.items() if way]) > 1:
        raise ConfigurationError(f"{chosen[0]}: it and {chosen[1]} would both set Authorization; keep one")
    if basic := settings.basic_auth:
        return basic_authorization(reveal(basic.username)[0], next(iter(reveal(basic.password)), ""))
    if not is_bearer:
        return None
    if not (key := reveal(settings.api_key)[0]).isprintable():
        raise ConfigurationError("api_key: it holds a line break or another control character")
    return f"Bearer {key}"


def oauth_tokens(oauth: OAuth, settings: HttpSettings) -> Tokens:
    """OAuth 2.0 client credentials (RFC 6749, section 4.4)."""
    secret = reveal(oauth.client_secret)[0]
    headers = {"Content-Type": FORM, "Accept": "application/json"}
    fields = {"grant_type": "client_credentials", "scope": oauth.scope}
    if oauth.credentials_in == "header":
        headers["Authorization"] = basic_authorization(quote_plus(oauth.client_id), quote_plus(secret))
    else:
        fields |= {"client_id": oauth.client_id, "client_secret": secret}
    fetch = partial(_fetch, Request("POST", oauth.token_url, headers, encode_form(fields)))
    fetch_seconds = (settings.connect_timeout + settings.read_timeout).total_seconds()
    return Tokens(f"{oauth.token_url} {oauth.client_id} {oauth.scope}", secret, fetch, fetch_seconds)


def _fetch(request: Request) -> Operation[Token | None]:
    reply = yield request
    if reply.status in (400, 401, 403):
        return None
    grant = read_json(reply)
    token = grant.get("access_token")
    if reply.status != 200 or not token or not isinstance(token, str) or not token.isprintable():
        raise Unanswered(f"HTTP {reply.status} without an access token")
    lifetime = float(grant.get("expires_in") or _LIFETIME_SECONDS_DEFAULT)
    return Token(f"Bearer {token}", max(1, min(lifetime, _LIFETIME_SECONDS_MAX)) * _RENEWED_AFTER)
