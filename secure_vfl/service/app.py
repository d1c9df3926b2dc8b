"""The label party's HTTP interface, as an ASGI application."""

import asyncio
import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from secure_vfl.errors import CapacityError, PartnerError, ProtocolError, SecureVflError
from secure_vfl.service import openapi
from secure_vfl.service.label_party import LabelParty
from secure_vfl.service.metrics import Metrics
from secure_vfl.service.requests import JsonRequest

LARGEST_BODY, BODY_SECONDS = 1 << 21, 10
_NO_OPTIONS = (
    ". That option is for `serve`: a request can send a JSON number, a date as 2024-12-31, or null"
)
_STATUS = {"cap": 429, "frozen": 504}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _json(body: dict[str, Any], status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")


async def _refusal(request: Request, error: Any) -> Response:
    return _json({"error": error.detail}, error.status_code, error.headers)


async def _body(request: Request) -> bytes:
    cause = f"the request has over {LARGEST_BODY >> 20} MiB; send fewer rows at a time"
    too_large, body = HTTPException(413, cause, {"Connection": "close"}), bytearray()
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        raise too_large
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > LARGEST_BODY:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the request's body did not arrive; send it again") from None
    return bytes(body)


class _App:
    def __init__(self, side: LabelParty, token: str) -> None:
        self._side, self._token, self._metrics = side, token, Metrics(side)

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        valid = hmac.compare_digest(given.strip().encode(), self._token.encode())
        return not self._token or (scheme.lower() == "bearer" and valid)

    def _admit(self, request: Request) -> None:
        """Without a token, a web page in a browser on this machine must not reach the service."""
        if not self._has_token(request):
            cause = "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        host = request.headers.get("host", "localhost")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not self._token and ("origin" in request.headers or not is_loopback(name)):
            cause = "the header Host or Origin names another site; serve with --token-file for that"
            raise HTTPException(403, cause)

    def _count_fault(self, fault: PartnerError) -> None:
        self._metrics.faults.labels(fault.kind, fault.party).inc()

    async def _scores(self, request: Request) -> Response:
        self._admit(request)
        try:
            asked = JsonRequest(await _body(request))
        except SecureVflError as error:
            return _json({"error": str(error)}, 413 if isinstance(error, CapacityError) else 422)
        try:
            reply = await self._side.score(asked)
        except PartnerError as fault:
            self._count_fault(fault)
            body = {"error": str(fault), "fault": fault.kind, "party": fault.party}
            return _json(body, _STATUS.get(fault.kind, 503))
        except SecureVflError as error:
            text = str(error) + (_NO_OPTIONS if "⟨" in error.template else "")
            return _json({"error": text}, 502 if isinstance(error, ProtocolError) else 422)
        self._metrics.count(reply)
        if reply.fault:
            self._count_fault(reply.fault)
        notes = {"notes": reply.notes} if reply.notes else {}
        return _json({"model": reply.model, "scores": reply.scores, **notes})

    async def score(self, request: Request) -> Response:
        with self._metrics.seconds.time():
            try:
                response = await self._scores(request)
            except HTTPException as error:
                response = await _refusal(request, error)
            except Exception as error:  # Its text could hold a cell's value.
                self._side.log(f"warning: a request failed with {type(error).__name__}")
                response = _json({"error": "the service failed on this request"}, 500)
        self._metrics.requests.labels(response.status_code).inc()
        return response

    async def health(self, request: Request) -> Response:
        body = await self._side.health()
        status = 200 if body["status"] == "ok" or self._side.asked.score_unmatched else 503
        if not self._has_token(request):
            return _json({"status": body["status"]}, status)
        self._admit(request)
        return _json(body, status)

    def _described(self) -> dict[str, Any]:
        side = self._side
        return openapi.document(side.part, side.asked.score_unmatched, bool(self._token))

    def _page(self, make: Callable[[], Response]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            self._admit(request)
            return make()

        return endpoint

    def routes(self) -> list[Route]:
        pages: dict[str, Callable[[], Response]] = {
            "/": lambda: RedirectResponse("docs"),
            "/docs": lambda: HTMLResponse(openapi.page(self._described())),
            "/openapi.json": lambda: _json(self._described()),
            "/metrics": lambda: Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST),
        }
        routes = [Route("/score", self.score, methods=["POST"]), Route("/health", self.health)]
        return routes + [Route(path, self._page(make)) for path, make in pages.items()]


def app_for(side: LabelParty, token: str) -> Starlette:
    return Starlette(
        routes=_App(side, token).routes(), exception_handlers={HTTPException: _refusal}
    )
