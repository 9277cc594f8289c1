"""Who may use the API: --apiKey and --allowOrigin."""

import hmac
from collections.abc import Collection
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler

from rnn7.serving.requests import Refusal


@dataclass(frozen=True)
class Access:
    key: str | None = field(default=None, repr=False)
    origins: Collection[str] = ()

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """The page and /health are open to all."""
        if not request.path.startswith("/v1/"):
            return await handler(request)
        is_named = request.headers.get("Origin") in self.origins
        if not is_named and _is_foreign(request):
            raise Refusal(
                "a page of another origin may call this server only if --allowOrigin names it",
                status=403,
            )
        if is_named and request.method == "OPTIONS":  # a preflight, which never has the key
            asked = request.headers.get("Access-Control-Request-Headers", "")
            return web.Response(status=204, headers={"Access-Control-Allow-Headers": asked})
        if self.key and not _bears(request, self.key):
            raise Refusal(
                "the API key is missing or wrong; send `Authorization: Bearer KEY`", status=401
            )
        return await handler(request)

    async def share(self, request: web.Request, response: web.StreamResponse) -> None:
        """Lets a named page read the response, be it an error or a stream."""
        if self.origins:
            response.headers.add("Vary", "Origin")
        if (origin := request.headers.get("Origin", "")) in self.origins:
            response.headers["Access-Control-Allow-Origin"] = origin


def _is_foreign(request: web.Request) -> bool:
    """Whether a browser sent it for another origin's page. Programs send neither header.

    Browsers send Sec-Fetch-Site only to HTTPS and to loopback. Without it, an Origin that is not
    the Host may still be our own page's, behind a proxy. That page posts JSON, which another
    cannot do without a preflight's leave.
    """
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site in ("cross-site", "same-origin", "none"):
        return site == "cross-site"
    is_own = origin is None or origin.partition("://")[2] == request.host
    return not is_own and request.content_type != "application/json"


def _bears(request: web.Request, key: str) -> bool:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    given = token.strip().encode(errors="replace")
    return scheme.lower() == "bearer" and hmac.compare_digest(given, key.encode())
