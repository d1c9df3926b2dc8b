"""Where the label party's HTTP listens: on loopback, or elsewhere with a token and TLS."""

import asyncio
import logging
import socket
from pathlib import Path
from typing import NamedTuple

import uvicorn

from secure_vfl.errors import SettingsError, require
from secure_vfl.files import read_text
from secure_vfl.net.addresses import parse_address
from secure_vfl.service.app import app_for, is_loopback
from secure_vfl.service.label_party import LabelParty

SHORTEST_TOKEN, MOST_CONNECTIONS = 16, 2000
_NEW_TOKEN = "fill it from `openssl rand -hex 32`"


class Endpoint(NamedTuple):
    address: str
    token_file: Path | None = None
    certificate: Path | None = None
    key: Path | None = None

    def token(self) -> str:
        if not self.token_file:
            return ""
        token = read_text(self.token_file, _NEW_TOKEN).strip()
        sound = len(token) >= SHORTEST_TOKEN and token.isascii() and token.isprintable()
        cause = (
            f"{self.token_file}: a token is one line of {SHORTEST_TOKEN} ASCII characters or more"
        )
        require(sound, cause, _NEW_TOKEN)
        return token

    def check(self) -> None:
        require(
            bool(self.certificate) or not self.key, "a key needs its certificate", "add ⟨tls_cert⟩"
        )
        require(
            is_loopback(parse_address(self.address)[0]) or bool(self.token() and self.certificate),
            f"{self.address} is not loopback, so others could ask for scores or read them",
            "add ⟨token_file⟩, ⟨tls_cert⟩ and ⟨tls_key⟩, or listen on 127.0.0.1",
        )


def _listening(address: str) -> socket.socket:
    host, port = parse_address(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = f"HTTP cannot listen on {address} ({error.strerror})"
        raise SettingsError(cause, "free that port, or pass another to ⟨http⟩") from None
    # Connections inherit it. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class Http:
    def __init__(self, side: LabelParty, endpoint: Endpoint) -> None:
        endpoint.check()
        config = uvicorn.Config(
            app_for(side, endpoint.token()),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level=logging.CRITICAL,  # Its other lines quote what clients send.
            access_log=False,
            server_header=False,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=round(side.member.timeouts.silence) + 1,
            ssl_certfile=endpoint.certificate,
            ssl_keyfile=endpoint.key,
            ssl_keyfile_password="no password",  # Or a key that has one would ask the terminal.
        )
        try:
            config.load()
        except OSError:
            cause = f"{endpoint.certificate}: it and its key cannot be loaded"
            raise SettingsError(cause, "give a matching pair in PEM, with no password") from None
        self._server, self._listener = uvicorn.Server(config), _listening(endpoint.address)
        self.url = f"http{'s' if endpoint.certificate else ''}://{endpoint.address}"

    async def run(self) -> None:
        """Once it is cancelled, it still answers the requests that it has begun."""
        serving = asyncio.create_task(self._server.serve([self._listener]))
        try:
            await asyncio.shield(serving)
        finally:
            self._server.should_exit = True
            await serving
            self._listener.close()
