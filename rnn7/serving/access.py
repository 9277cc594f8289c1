"""Authentication by --apiKey, and cross-origin requests (CORS) by --allowOrigin."""

import hmac
from collections.abc import Collection
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler

from rnn7.serving.requests import RequestError


@dataclass(frozen=True)
class Access:
    key: str | None = field(default=None, repr=False)
    origins: Collection[str] = ()

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Protects the API. The page and /health are open to all."""
        if not request.path.startswith("/v1/"):
            return await handler(request)
        is_allowed = request.headers.get("Origin") in self.origins
        if not is_allowed and _is_cross_origin(request):
            raise RequestError(
                "a page of another origin may call this server only if --allowOrigin names it",
                status=403,
            )
        if is_allowed and request.method == "OPTIONS":  # A preflight request never has the key.
            headers = request.headers.get("Access-Control-Request-Headers", "")
            return web.Response(status=204, headers={"Access-Control-Allow-Headers": headers})
        if self.key and not _has_key(request, self.key):
            raise RequestError(
                "the API key is missing or wrong; send `Authorization: Bearer KEY`", status=401
            )
        return await handler(request)

    async def add_cors_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        if self.origins:
            response.headers.add("Vary", "Origin")
        if (origin := request.headers.get("Origin", "")) in self.origins:
            response.headers["Access-Control-Allow-Origin"] = origin


def _is_cross_origin(request: web.Request) -> bool:
    """Tells whether a browser sent this for another origin's page. Programs send neither header.

    Browsers send Sec-Fetch-Site only to HTTPS and to loopback. Without it, an Origin that is not
    the Host may still be our own page's, behind a proxy. That page posts JSON, which another
    origin can do only after a successful preflight request.
    """
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site in ("cross-site", "same-origin", "none"):
        return site == "cross-site"
    is_same_host = origin is None or origin.partition("://")[2] == request.host
    return not is_same_host and request.content_type != "application/json"


def _has_key(request: web.Request, key: str) -> bool:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    given = token.strip().encode(errors="replace")
    return scheme.lower() == "bearer" and hmac.compare_digest(given, key.encode())
