"""Connects one role to the others, over TLS. A role is whoever holds the key of its certificate."""

import asyncio
import contextlib
import math
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from secure_vfl.errors import (
    ConnectionLostError,
    MismatchError,
    ProtocolError,
    SecureVflError,
    SettingsError,
)
from secure_vfl.net.addresses import parse_address
from secure_vfl.net.handshake import Hello, greet
from secure_vfl.net.wire import RESTART, Wire

T = TypeVar("T")

HANDSHAKE_SECONDS, REDIAL_SECONDS = 10.0, 0.2


class Timeouts(NamedTuple):
    silence: float
    arrival: float
    """For the other roles to start."""


class Site(NamedTuple):
    """One role, and whom it is to meet."""

    name: str
    listener: str
    title: str
    """The listener's, in a sentence."""
    peers: Mapping[bytes, str]
    """Those that it talks to, by their certificates."""
    tls: ssl.SSLContext
    hello: Hello
    has_data: bool = True
    lanes: int = 1
    """Connections between two roles. A long message on one does not hold up another."""


@dataclass
class _Door:
    missing: list[str]
    deadline: float
    arrivals: asyncio.Queue[Wire] = field(default_factory=asyncio.Queue)
    stopped: bool = False
    """Whether the job is off, so that whoever comes is only told why."""


@contextlib.asynccontextmanager
async def _listening(
    site: Site, address: str, timeouts: Timeouts, report: Callable[[str], None]
) -> AsyncIterator[_Door]:
    """Lets in each role's first connections. TLS itself turns strangers away."""
    expected, now = [*site.peers.values()] * site.lanes, asyncio.get_running_loop().time()
    door = _Door([*expected], now + timeouts.arrival)

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        role = site.peers.get(certificate, site.name)
        wire = Wire(reader, writer, role, timeouts.silence)
        if door.stopped or role in expected:
            if role in expected:
                expected.remove(role)
            door.arrivals.put_nowait(wire)
            return
        report(f"refused: a second connection for {role}")
        wire.abort(f"{role} is connected already; stop one of the two")
        with contextlib.suppress(asyncio.CancelledError):  # The job may end meanwhile.
            await wire.close()

    try:
        seconds = min(HANDSHAKE_SECONDS, timeouts.silence)
        listener = await asyncio.start_server(
            admit, *parse_address(address), ssl=site.tls, ssl_handshake_timeout=seconds
        )
    except OSError as error:
        cause = f"{site.title} cannot listen on {address} ({error.strerror})"
        remedy = "free that port, or pass ⟨listen⟩. If a service has it, give every party's"
        raise SettingsError(cause, f"{remedy} `serve` another ⟨address⟩") from None
    try:
        yield door
    finally:
        listener.close()
        late = [door.arrivals.get_nowait() for _ in range(door.arrivals.qsize())]
        await asyncio.gather(*(wire.close() for wire in late))


async def _dial(site: Site, address: str, timeouts: Timeouts) -> Wire:
    listener = site.title
    stranger = f"check the address, and that nothing else has the port of {listener}"
    answered = False  # A tunnel takes a connection, and drops it until the listener is there.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeouts.arrival):
            while True:
                try:
                    reader, writer = await asyncio.open_connection(*parse_address(address))
                    answered = True
                    await writer.start_tls(site.tls, ssl_handshake_timeout=HANDSHAKE_SECONDS)
                    return Wire(reader, writer, site.listener, timeouts.silence)
                except ssl.SSLCertVerificationError:
                    cause = f"{listener} at {address} has a certificate that is not listed"
                    raise ProtocolError(cause, "compare your federation files") from None
                except ssl.SSLError:
                    cause = f"something answers at {address}, but not in our TLS 1.3"
                    raise ProtocolError(cause, stranger) from None
                except OSError:
                    await asyncio.sleep(REDIAL_SECONDS)
    if answered:
        cause = f"something takes connections at {address}, but completes no TLS handshake"
        raise ProtocolError(cause, stranger)
    raise ProtocolError(
        f"{listener} did not answer at {address} within {timeouts.arrival:g} s",
        "start it, or raise ⟨wait⟩",
    )


async def _introduced(wire: Wire, site: Site, timeouts: Timeouts) -> None:
    try:
        async with asyncio.timeout(timeouts.silence + 1):
            await greet(wire, site.hello)
    except TimeoutError:
        raise ProtocolError(f"{wire.peer} stalled in the handshake", "start it again") from None


async def connected(
    site: Site,
    play: Callable[..., Awaitable[T]],
    address: str,
    timeouts: Timeouts,
    report: Callable[[str], None],
    commit: Callable[[], None] = lambda: None,
    awaiting: Callable[[list[str]], None] = lambda _: None,
) -> T:
    """Plays a role. It returns only once every role has finished, and fails if any does.

    `play` gets the wires of each lane, by peer. `commit` runs the moment that all are known to have
    finished. `awaiting` hears whom the listener still waits for.
    """
    wires: list[Wire] = []
    lanes: list[dict[str, Wire]] = [{} for _ in range(site.lanes)]
    serving, listener = site.name == site.listener, site.title
    door, greeted = None, False
    stack = contextlib.AsyncExitStack()
    try:
        async with asyncio.TaskGroup() as group:
            background, greetings = [], []

            def admit_peer(wire: Wire) -> None:
                wires.append(wire)
                next(lane for lane in lanes if wire.peer not in lane)[wire.peer] = wire
                background.append(group.create_task(wire.pulse()))
                greetings.append(group.create_task(_introduced(wire, site, timeouts)))
                # The listener must notice a role that dies while it waits for the others.
                background.append(group.create_task(wire.watch(until_done=not serving)))

            def wait_for(roles: list[str]) -> None:
                awaiting(roles)
                report(f"connect: waiting for {', '.join(roles)}")

            if serving:
                door = await stack.enter_async_context(_listening(site, address, timeouts, report))
                if not await _await_everyone(door, admit_peer, wait_for):
                    cause = (
                        f"{', '.join(door.missing)} did not connect within {timeouts.arrival:g} s"
                    )
                    remedy = "start every role, or raise ⟨wait⟩; one that refuses to run says why"
                    raise ProtocolError(cause, f"{remedy} in its own output")
            else:
                report(f"connect: dialling {listener} at {address}")
                for _ in lanes:  # One by one, so that both ends have them in one order.
                    admit_peer(await _dial(site, address, timeouts))
                    await asyncio.wait(greetings)
            await asyncio.wait(greetings)
            greeted = True
            report("connected: the job is running" if serving else "connected: working")
            result = await play(*lanes)
            for wire in () if serving else wires:
                wire.finish()
            for wire in wires:
                await wire.done.wait()
            for running in background:
                running.cancel()
        commit()
        for wire in wires if serving else ():
            wire.finish()
        return result
    except BaseException as error:
        failure = error
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
        # A party's reasons may tell of its data, unless they are about a peer or a message.
        harmless = ProtocolError if site.has_data else SecureVflError
        told = serving and isinstance(failure, harmless)
        for wire in wires:
            wire.abort(
                str(failure) if told else f"it had to stop, and its own log says why; {RESTART}"
            )
        # A listener that would wait for ever starts again instead, and then tells them.
        if door and isinstance(failure, MismatchError) and timeouts.arrival < math.inf:
            door.missing = [role for role in dict.fromkeys(door.missing) if role not in lanes[0]]
            await _tell_latecomers(door, str(failure), report)
        if not (serving or greeted) and isinstance(failure, ConnectionLostError):
            cause = f"{listener} hung up in the handshake, as it does on an unknown certificate"
            raise ProtocolError(cause, "compare your federation files") from None
        raise failure from None
    finally:
        await stack.aclose()
        await asyncio.gather(*(wire.close() for wire in wires))


async def _await_everyone(
    door: _Door, admit_peer: Callable[[Wire], None], wait_for: Callable[[list[str]], None]
) -> bool:
    """Whether they all came in time."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout_at(door.deadline):
            while door.missing:
                wait_for([*dict.fromkeys(door.missing)])
                admit_peer(wire := await door.arrivals.get())
                if wire.peer in door.missing:
                    door.missing.remove(wire.peer)
    return not door.missing


async def _tell_latecomers(door: _Door, reason: str, report: Callable[[str], None]) -> None:
    """A role that found nobody listening would wait in vain, and never hear what differs."""
    door.stopped, told = True, list[Wire]()

    def tell(wire: Wire) -> None:
        wire.abort(reason)
        told.append(wire)

    def wait_for(roles: list[str]) -> None:
        report(f"stopped: {reason}. Staying only to tell {', '.join(roles)}")

    try:
        await _await_everyone(door, tell, wait_for)
    finally:
        await asyncio.gather(*(wire.close() for wire in told))
