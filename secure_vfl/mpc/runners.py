"""Three ways to run a program on shares: in one process, over TLS, or only counting its cost."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from secure_vfl.arrays import signed
from secure_vfl.crypto.registry import LATTICE, SCHEMES, products_of
from secure_vfl.crypto.scheme import BaseScheme
from secure_vfl.crypto.signatures import Credentials, trial_credentials
from secure_vfl.errors import CapacityError, DataError, ProtocolError, require
from secure_vfl.mpc import keys, messages
from secure_vfl.mpc.post import Count, Post
from secure_vfl.mpc.session import Session
from secure_vfl.net import certificates
from secure_vfl.net.addresses import DEFAULT_ADDRESS
from secure_vfl.net.channel import Channel
from secure_vfl.net.connecting import Site, Timeouts, connected
from secure_vfl.net.handshake import hello_of
from secure_vfl.net.in_process import play_all, star
from secure_vfl.net.links import Link
from secure_vfl.net.meter import Meter
from secure_vfl.workers.loops import run_blocking

Program: TypeAlias = Callable[[Session, Any], Awaitable[Any]]
"""One party's side: it gets a session and that party's own data. In a count, the data is None."""

KEY_BITS, TIMEOUTS = 2048, Timeouts(silence=60, arrival=600)


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Any]
    """Of each party that ran here."""
    bytes: int
    """Both ways, on the links of the hub, or of the one party that ran here."""
    ledger: dict[str, list[str]]
    held: dict[str, dict[str, list[Any]]] = field(default_factory=dict, repr=False)
    """If it was `watched`: by party, each kind of thing that it had on the way."""

    def check_bounds(self) -> None:
        """Raises unless every bound that the program stated with `within` held in this run."""
        check_bounds([seen["bound"] for seen in self.held.values()])


def check_bounds(stated: Sequence[Sequence[Any]]) -> None:
    """Given what each party's post was told to watch as a "bound"."""
    by_holder = defaultdict(list)
    for why, value in (item for items in stated for item in items):
        by_holder[value.pair.holders, value.pair.post.name].append((why, value))
    for holders in {holders for holders, _ in by_holder}:
        for (why, one), (_, other) in zip(*(by_holder[holders, x] for x in holders), strict=True):
            whole = signed(np.asarray(np.add(one.words, other.words))).astype(float)
            if not np.ldexp(np.abs(whole).max(initial=0), -one.bits) <= one.bound:
                raise CapacityError(f"a stated bound does not hold: {why}", "state a wider one")


class _Terms(NamedTuple):
    parties: list[str]
    """The hub is last, and its partner first."""
    scheme: str
    key_bits: int

    @classmethod
    def of(cls, parties: Sequence[str], scheme: str, key_bits: int) -> "_Terms":
        distinct = len(set(parties)) == len(parties) > 1 and all(parties)
        require(distinct, "a session needs two parties or more", "give each a name of its own")
        require(SCHEMES[scheme].tier != "sums", f"{scheme} only makes sums", f"use {LATTICE}")
        return cls([*parties[1:], parties[0]], scheme, key_bits)

    @property
    def cipher(self) -> BaseScheme:
        return SCHEMES[self.scheme](self.key_bits)

    def post(self, name: str, links: Mapping[str, Link], **named: Any) -> Post:
        meter = Meter()
        channels = {
            x: Channel(link, name, x, messages.EVERY_KIND, meter.count) for x, link in links.items()
        }
        return Post(name, self.parties, channels, meter, **named)

    async def play(
        self, program: Program, data: Any, post: Post, own_keys: keys.Keys | Credentials
    ) -> tuple[Any, Session]:
        if isinstance(own_keys, Credentials):
            own_keys = await keys.exchanged(post, products_of(self.cipher), own_keys, self)
        session = Session(post, own_keys, self.parties[0], bool(self.cipher.assumption))
        await session.pair.connect()
        return await program(session, data), session


def run(
    program: Program,
    data: Mapping[str, Any],
    scheme: str = LATTICE,
    key_bits: int = KEY_BITS,
    watched: bool = False,
) -> Outcome:
    """Every party in this process, with its own `data`. The first two hold the shares."""
    terms = _Terms.of([*data], scheme, key_bits)
    held: dict[str, dict[str, list[Any]]] = {name: defaultdict(list) for name in data}

    def watch(name: str) -> dict[str, Any]:
        return {"watch": lambda what, values: held[name][what].append(values)} if watched else {}

    async def main() -> Outcome:
        *others, hub = terms.parties
        posts = {x: terms.post(x, links, **watch(x)) for x, links in star(hub, others).items()}
        credentials, meter = trial_credentials(data), posts[hub].meter
        roles = {x: terms.play(program, data[x], posts[x], credentials[x]) for x in data}
        ended = await play_all(roles, meter)
        results = {name: result for name, (result, _) in ended.items()}
        return Outcome(results, meter.totals("bytes")["total"], ended[hub][1].ledger, held)

    return run_blocking(main())


def _identity(folder: Path, parties: Sequence[str], name: str) -> tuple[Any, ...]:
    try:
        pems = {x: (folder / f"{x}.crt").read_text() for x in parties}
        known = {x: certificates.parse_certificate(pem) for x, pem in pems.items()}
        key = certificates.parse_key((key_file := folder / certificates.KEY_FILE).read_bytes())
        peers = {known[x].der: x for x in (parties[1:] if name == parties[0] else parties[:1])}
        trusted = [known[x] for x in peers.values()]
        tls = certificates.tls_context(
            name == parties[0], folder / f"{name}.crt", key_file, trusted
        )
    except (OSError, TypeError, ValueError):
        cause = f"{folder}: its key or some party's certificate is missing or damaged"
        remedy = "make the key, and copy each other party's NAME.crt there"
        raise DataError(cause, remedy) from None
    return peers, tls, Credentials(key, {x: certificate.key for x, certificate in known.items()})


def run_party(
    program: Program,
    parties: Sequence[str],
    name: str,
    data: Any,
    folder: Path,
    address: str = DEFAULT_ADDRESS,
    scheme: str = LATTICE,
    key_bits: int = KEY_BITS,
) -> Outcome:
    """One party, over TLS. The first listens. `folder` has its key, and every certificate."""
    terms = _Terms.of(parties, scheme, key_bits)
    require(name in parties, f"{name} is no party", f"name one of {', '.join(parties)}")
    peers, tls, credentials = _identity(folder, parties, name)
    hello = hello_of({**terms._asdict(), "the program": getattr(program, "__name__", "")})

    async def play(links: Mapping[str, Link]) -> Outcome:
        post = terms.post(name, links)
        result, session = await terms.play(program, data, post, credentials)
        return Outcome({name: result}, post.meter.totals("bytes")["total"], session.ledger)

    site = Site(name, parties[0], parties[0], peers, tls, hello)
    return run_blocking(connected(site, play, address, TIMEOUTS, lambda _: None))


def at_once(counting: Any) -> Any:
    """Runs a coroutine of a count, which never has to wait."""
    try:
        counting.send(None)
    except StopIteration as ended:
        return ended.value
    counting.close()
    raise ProtocolError("a count had to wait", "let only a party that has data use threads")


def count(
    program: Program, parties: Sequence[str], scheme: str = LATTICE, key_bits: int = KEY_BITS
) -> Count:
    """What a run would send, from the program's shapes alone."""
    terms = _Terms.of(parties, scheme, key_bits)
    post, key = Post.counting(terms.parties), products_of(terms.cipher).generate().public
    at_once(terms.play(program, None, post, keys.counted(post, key)))
    return post.counts[post.meter.phase]
