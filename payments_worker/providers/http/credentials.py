"""What goes in the Authorization header."""

from time import monotonic
from urllib.parse import quote_plus

from ...settings import ConfigurationError
from ...settings.values import reveal
from ...transport.messages import Operation, Request
from ..payloads import FORM, basic_authorization
from ..replies import Unanswered, read_json
from .calls import RequestBuilder, encode_form
from .mapping import HttpSettings, OAuth

_LIFETIME_SECONDS_DEFAULT = 300
_RENEWAL_PAUSE_SECONDS = 10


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


class Tokens:
    """OAuth 2.0 client credentials (RFC 6749, section 4.4). A process keeps one token at a time."""

    def __init__(self, oauth: OAuth) -> None:
        secret = reveal(oauth.client_secret)[0]
        headers = {"Content-Type": FORM, "Accept": "application/json"}
        fields = {"grant_type": "client_credentials", "scope": oauth.scope}
        if oauth.credentials_in == "header":
            headers["Authorization"] = basic_authorization(quote_plus(oauth.client_id), quote_plus(secret))
        else:
            fields |= {"client_id": oauth.client_id, "client_secret": secret}
        self._request = Request("POST", oauth.token_url, headers, encode_form(fields))
        self._authorization: str | None = None
        self._renew_at = self._expires_at = 0.0

    def kept(self) -> str | None:
        """None tells the caller to fetch. Near expiry one caller is told so, and the rest carry on."""
        now = monotonic()
        if now < self._renew_at:
            return self._authorization
        self._renew_at = min(now + _RENEWAL_PAUSE_SECONDS, self._expires_at)
        return None

    def forget(self, authorization: str) -> None:
        if self._authorization == authorization:
            self._authorization = None

    def fetch(self) -> Operation[str | None]:
        """None if the provider refuses the client's credentials."""
        asked_at = monotonic()
        reply = yield self._request
        if reply.status in (400, 401, 403):
            return None
        grant = read_json(reply)
        token = grant.get("access_token")
        if reply.status != 200 or not token or not isinstance(token, str) or not token.isprintable():
            raise Unanswered(f"HTTP {reply.status} without an access token")
        lifetime = float(grant.get("expires_in") or _LIFETIME_SECONDS_DEFAULT)
        self._renew_at, self._expires_at = asked_at + lifetime * 0.8, asked_at + lifetime * 0.95
        self._authorization = f"Bearer {token}"
        return self._authorization
