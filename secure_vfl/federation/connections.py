"""Everyone dials the server. A role is whoever holds the key of its certificate."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple, TypeVar

from secure_vfl.errors import ConnectionLostError, ProtocolError, SecureVflError, SettingsError
from secure_vfl.federation.folders import Folder, parse_address
from secure_vfl.federation.handshake import greet, hello_for
from secure_vfl.net.wire import RESTART, Wire
from secure_vfl.settings import SERVER

T = TypeVar("T")

HANDSHAKE_SECONDS, REDIAL_SECONDS = 10.0, 0.2


class Patience(NamedTuple):
    silence: float
    arrival: float
    """For the other roles to start."""


@contextlib.asynccontextmanager
async def _listening(
    folder: Folder, address: str, patience: Patience, report: Callable[[str], None]
) -> AsyncIterator[asyncio.Queue[Wire]]:
    """Yields each role's first connection. TLS itself turns strangers away."""
    roles = {own.der: role for role, own in folder.federation.members.items()}
    arrivals, seated = asyncio.Queue[Wire](), {SERVER}

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        role = roles.get(writer.get_extra_info("ssl_object").getpeercert(binary_form=True), SERVER)
        wire = Wire(reader, writer, role, patience.silence)
        if role not in seated:
            seated.add(role)
            arrivals.put_nowait(wire)
            return
        report(f"refused: a second connection for {role}")
        wire.abort(f"{role} is connected already; stop one of the two")
        with contextlib.suppress(asyncio.CancelledError):  # The job may end meanwhile.
            await wire.close()

    try:
        seconds = min(HANDSHAKE_SECONDS, patience.silence)
        listener = await asyncio.start_server(
            admit, *parse_address(address), ssl=folder.tls, ssl_handshake_timeout=seconds
        )
    except OSError as error:
        cause = f"the server cannot listen on {address} ({error.strerror})"
        raise SettingsError(cause, "free that port, or pass --listen") from None
    try:
        yield arrivals
    finally:
        listener.close()


async def _dial(folder: Folder, address: str, patience: Patience) -> Wire:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(patience.arrival):
            while True:
                try:
                    streams = await asyncio.open_connection(*parse_address(address), ssl=folder.tls)
                    return Wire(*streams, SERVER, patience.silence)
                except ssl.SSLCertVerificationError:
                    cause = f"the server at {address} has a certificate that is not listed"
                    raise ProtocolError(cause, "compare your federation files") from None
                except OSError:
                    await asyncio.sleep(REDIAL_SECONDS)
    raise ProtocolError(
        f"the server did not answer at {address} within {patience.arrival:g} s",
        "start it, or raise --wait",
    )


async def _introduced(wire: Wire, folder: Folder, task: str, patience: Patience) -> None:
    try:
        async with asyncio.timeout(patience.silence + 1):
            await greet(wire, hello_for(folder.federation, task))
    except TimeoutError:
        raise ProtocolError(f"{wire.peer} stalled in the handshake", "start it again") from None


async def connected(
    folder: Folder,
    task: str,
    play: Callable[[dict[str, Wire]], Awaitable[T]],
    address: str,
    patience: Patience,
    report: Callable[[str], None],
) -> T:
    """Plays a role. It returns only once every role has finished, and fails if any does."""
    wires: dict[str, Wire] = {}
    serving, greeted = folder.role.name == SERVER, False
    expected = [role for role in folder.federation.roster.roles if (role == SERVER) != serving]
    try:
        async with contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as group:
            pulses, greetings = [], []

            def seat(wire: Wire) -> None:
                wires[wire.peer] = wire
                pulses.append(group.create_task(wire.pulse()))
                greetings.append(group.create_task(_introduced(wire, folder, task, patience)))
                group.create_task(wire.watch())

            if serving:
                arrivals = await stack.enter_async_context(
                    _listening(folder, address, patience, report)
                )
                await _await_everyone(arrivals, expected, seat, patience, report)
            else:
                report(f"connect: dialling the server at {address}")
                seat(await _dial(folder, address, patience))
            await asyncio.wait(greetings)
            greeted = True
            report("connected: the job is running" if serving else "connected: working")
            result = await play(wires)
            for wire in () if serving else wires.values():
                wire.finish()
            for wire in wires.values():
                await wire.done.wait()
            for pulse in pulses:
                pulse.cancel()
        for wire in wires.values() if serving else ():
            wire.finish()
        return result
    except BaseException as error:
        failure = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error
        # The server has no data, so its reasons are safe to pass on. Another role's may not be.
        told = serving and isinstance(failure, SecureVflError)
        for wire in wires.values():
            wire.abort(
                str(failure) if told else f"it had to stop, and its own log says why; {RESTART}"
            )
        if not (serving or greeted) and isinstance(failure, ConnectionLostError):
            cause = "the server hung up in the handshake, as it does on an unknown certificate"
            raise ProtocolError(cause, "compare your federation files") from None
        raise failure from None
    finally:
        await asyncio.gather(*(wire.close() for wire in wires.values()))


async def _await_everyone(
    arrivals: asyncio.Queue[Wire],
    expected: list[str],
    seat: Callable[[Wire], None],
    patience: Patience,
    report: Callable[[str], None],
) -> None:
    missing = list(expected)
    try:
        async with asyncio.timeout(patience.arrival):
            while missing:
                report(f"connect: waiting for {', '.join(missing)}")
                seat(wire := await arrivals.get())
                missing.remove(wire.peer)
    except TimeoutError:
        cause = f"{', '.join(missing)} did not connect within {patience.arrival:g} s"
        raise ProtocolError(cause, "start every role, or raise --wait") from None
