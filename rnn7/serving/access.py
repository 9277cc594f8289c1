"""Decides who is answered, by --allowHost, --allowOrigin (CORS) and --apiKey."""

import hmac
import ipaddress
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler

from rnn7.data.files import quoted
from rnn7.serving.requests import RequestError

HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]+))(?::\d*)?")
# Another origin's page can send these types of body only after a successful preflight request.
PREFLIGHTED_TYPES = ("application/json", "application/octet-stream")


@dataclass(frozen=True)
class Access:
    key: str | None = field(default=None, repr=False)
    origins: Collection[str] = ()
    hosts: Collection[str] = ()  # These are the names of --allowHost, in lower case.
    listening_host: str = "localhost"  # This is --host.

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """The page and /health need no key, and any origin may load them."""
        self._check_host(request)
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

    def _check_host(self, request: web.Request) -> None:
        """Stops DNS rebinding, in which a web site points its own name at this machine.

        A client that comes over the network may know the machine by any name, so it is checked
        only if --allowHost lists the names.
        """
        local_address, *_ = request.get_extra_info("sockname", [""])
        if not (self.hosts or is_loopback(local_address)):
            return
        host = request.headers.get("Host", local_address)  # Only HTTP/1.0 may leave it out.
        match = HOST_AND_PORT.fullmatch(host.lower())
        name = (match["ipv6"] or match["name"]).removesuffix(".") if match else host
        if not (is_loopback(name) or name in (local_address, self.listening_host, *self.hosts)):
            raise RequestError(
                f"this server does not answer to the name {quoted(name, 100)}; use localhost, "
                "or start it with that name in --allowHost",
                status=403,
            )


def is_loopback(host: str) -> bool:
    """Tells whether an address or a name can only mean this machine. It asks no DNS server."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _is_cross_origin(request: web.Request) -> bool:
    """Tells whether a browser sent this for another origin's page. Programs send neither header.

    Browsers send Sec-Fetch-Site only to HTTPS and to loopback. Without it, an Origin that is not
    the Host may still be our own page's, behind a proxy. That page sends only the
    PREFLIGHTED_TYPES.
    """
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site in ("cross-site", "same-origin", "none"):
        return site == "cross-site"
    is_same_host = origin is None or origin.partition("://")[2] == request.host
    # aiohttp's `content_type` will not do, since it calls a body with no type an octet stream.
    content_type = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    return not is_same_host and content_type not in PREFLIGHTED_TYPES


def _has_key(request: web.Request, key: str) -> bool:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    given = token.strip().encode(errors="replace")
    return scheme.lower() == "bearer" and hmac.compare_digest(given, key.encode())
