"""Decides who may ask what, before any route sees the request."""

import base64
import hmac
import ipaddress
import re
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from relax_producer.web.common.caller import Caller
from relax_producer.web.common.errors import refusal
from relax_producer.web.common.service import Service
from relax_producer.web.common.tokens import Token, tokens_of

SMALL_BODY = 2**16
OPEN_PATH = "/api/health"  # It needs no token.
_SCORING = re.compile("/api/kbs/[^/]+/score")  # The route itself keeps a reader from having anything remembered.
_REVIEWING = re.compile("/api/kbs/[^/]+/(pins/.*|verdicts|queue/next|label-again)")
_SIGN_OUT, _SIGNED_OUT = "/sign-out", ("signed-out", b"-")  # See static/verdicts.js.
_ANYONE = Token("", "write", b"")  # on a server with no token
_READING = ("GET", "HEAD")
_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
# Not a cookie, which a browser would also send to other ports of the same host.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="relax: any user name, with the token as password", charset="UTF-8"'}


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service
        self._tokens = tokens_of(service.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["caller"] = caller = Caller(receive, self._service.settings.idle_seconds, self._service.stopping)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caller.is_answered = True
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        scope["path"] = scope["raw_path"].decode("latin-1")
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in reversed(scope["headers"])}
        is_score = scope["method"] == "POST" and _SCORING.fullmatch(scope["path"])
        try:
            self._check_site(scope["method"], headers)
            user, secret = _credentials(headers.get("authorization", ""))
            if scope["path"] == _SIGN_OUT:
                if (user, secret) != _SIGNED_OUT:
                    raise HTTPException(401, "to sign out, use the button on any page.", _CHALLENGE)
                return await Response()(scope, receive, with_headers)
            token = Token("", "read", b"") if scope["path"] == OPEN_PATH else self._token_with(secret)
            scope["token"], scope["may_write"], scope["who"] = token, token.may("write"), _who(token, user)
            if not (token.may("write") or scope["method"] in _READING or is_score or scope["path"] == OPEN_PATH):
                _check_reviewing(token, scope["path"])
        except HTTPException as error:
            return await refusal(Request(scope), error)(scope, receive, with_headers)
        most = self._service.settings.max_body if is_score else SMALL_BODY
        # Jobs have a limit of their own.
        receive = caller.receive if scope["path"] == "/api/jobs" else limited(caller.receive, most)
        await self._app(scope, receive, with_headers)
        return None

    def _check_site(self, method: str, headers: dict[str, str]) -> None:
        host = headers.get("host", "").lower()
        # Another site can point its own name at this machine. With a token, it then still lacks the token.
        if not (self._tokens or _is_loopback(host)):
            raise HTTPException(403, "with no RELAX_TOKEN, the host in the address must be localhost or 127.0.0.1.")
        is_foreign = "origin" in headers and headers["origin"].lower().partition("://")[2] != host
        is_link = method in _READING and headers.get("sec-fetch-dest") == "document"
        if is_foreign or (headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link):
            raise HTTPException(
                403, "the request comes from another site. If a proxy is between, have it pass Host on."
            )

    def _token_with(self, secret: bytes) -> Token:
        if not self._tokens:
            return _ANYONE
        if not (found := [token for token in self._tokens if hmac.compare_digest(secret, token.secret)]):
            cause = "this server needs its token: as `Authorization: Bearer TOKEN`, or in a browser as the password."
            raise HTTPException(401, cause, _CHALLENGE)
        return found[0]


def _check_reviewing(token: Token, path: str) -> None:
    if not token.may("review"):
        raise HTTPException(403, "this token may only read.")
    if not _REVIEWING.fullmatch(path):
        raise HTTPException(403, "this token may only read and review.")


def _who(token: Token, user: str) -> str:
    """The name in the log. A token's own name has no brackets, so nobody can pass for its holder."""
    if token.name:
        return token.name
    user = "".join(filter(str.isprintable, user[:64])).strip()
    return f"{user or 'someone'} ({'shared token' if token.secret else 'no token'})"


def limited(receive: Receive, most: int) -> Receive:
    count = 0

    async def counting() -> Message:
        nonlocal count
        message = await receive()
        if (count := count + len(message.get("body", b""))) > most:
            raise too_large(most)
        return message

    return counting


def too_large(most: int) -> HTTPException:
    return HTTPException(413, f"the body is over the limit of {most:,} bytes.")


@lru_cache(1)
def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False


def _credentials(authorization: str) -> tuple[str, bytes]:
    """The user name, if any, and the secret."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, secret = base64.b64decode(value).partition(b":")
            return user.decode(errors="replace"), secret
    return "", value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
