"""A link of a given speed. Time is a clock that jumps, so nothing here waits or depends on luck."""

import asyncio
import selectors

import pytest
from federations import as_files, federation, synthetic

import secure_vfl
from secure_vfl.jobs import one_process
from secure_vfl.lab.planning import forecast
from secure_vfl.net import in_process, links
from secure_vfl.net.meter import Meter
from secure_vfl.net.pacing import LinkSpeed

SLOW = LinkSpeed(mbps=8, latency_ms=200)  # A megabyte a second.
MEGABYTE = bytes(10**6)


class Jumping(asyncio.SelectorEventLoop):
    """Whenever no thread is at work, it skips to its next timer."""

    def __init__(self):
        super().__init__(selector := selectors.DefaultSelector())
        self.now, select = 0.0, selector.select

        def jump(timeout):
            if getattr(self._default_executor, "running", None) or timeout is None:
                return select(0.001)
            if not (events := select(0)):
                self.now += timeout
            return events

        selector.select = jump

    def time(self):
        return self.now


def ends(*roles):
    """When the listener a, and then b and c, have each done their part."""

    async def main():
        every = in_process.star("a", "bc", SLOW)

        async def timed(name, role):
            await role(*every[name].values())
            return asyncio.get_running_loop().time()

        playing = {name: timed(name, role) for name, role in zip("abc", roles, strict=False)}
        return [*(await in_process.play_all(playing, Meter(), every["a"].values())).values()]

    with asyncio.Runner(loop_factory=Jumping) as runner:
        return runner.run(main())


async def swap(link, *_):
    await link.write(MEGABYTE)
    assert await link.read() == MEGABYTE


def test_a_message_takes_its_length_and_half_a_round_trip_and_the_two_ways_do_not_compete():
    assert ends(swap, swap) == pytest.approx([1.1, 1.1])


def test_peers_share_the_listeners_link():
    async def both(b, c):
        await asyncio.gather(swap(b), swap(c))

    assert ends(both, swap, swap) == pytest.approx([2.1, 1.1, 2.1])


def test_a_sender_that_is_ahead_waits_to_hear_of_room(monkeypatch):
    monkeypatch.setattr(links, "BYTES_AHEAD", 0)

    async def write(link, _):
        for _ in range(3):
            await link.write(b".")

    async def read(link):
        for _ in range(3):
            await link.read()

    assert ends(write, read) == pytest.approx([0.2, 0.3], abs=1e-3)


def test_a_long_message_is_not_taken_for_a_deadlock():
    async def read(link):
        await link.read()

    assert ends(lambda b, _: b.write(MEGABYTE * 60), read) == pytest.approx([0, 60.1])


@pytest.mark.parametrize("link", [LinkSpeed(mbps=10, latency_ms=0), LinkSpeed(latency_ms=300)])
@pytest.mark.parametrize("parties", [2, 3])
@pytest.mark.parametrize("protocol", ["sealed", "shuffled", "gram", "gradient"])
def test_the_forecast_of_the_waiting_is_the_links(monkeypatch, protocol, parties, link):
    loops = []

    def run_blocking(main):
        with asyncio.Runner(loop_factory=Jumping) as runner:
            loops.append(runner.get_loop())
            return runner.run(main)

    monkeypatch.setattr("secure_vfl.runtime.one_process.run_blocking", run_blocking)
    monkeypatch.setattr(forecast, "HANDOVER", 0)
    monkeypatch.setattr(forecast, "compute_seconds", lambda costs: dict.fromkeys(costs.phases, 0))
    options = {"protocol": protocol, "coreset": 400, "penalty": "l2", "test_fraction": 0.2}
    options |= {"refine": 2} if protocol == "sealed" else {}
    job, tables = federation(*synthetic("logistic", 1000), parties, model="logistic", **options)
    workload = one_process.train(job, tables, "", speed=link).result.workload
    waiting = forecast.network_seconds(forecast.costs_of(job, workload), link)
    assert sum(waiting.values()) == pytest.approx(loops[0].now, rel=0.12)


def test_train_says_on_which_link_it_measured(cli):
    job = *as_files(*synthetic("logistic")), "--model=logistic", "--protocol=gram"
    result = cli.json("train", *job, "--latency-ms=20")
    assert result["link"] == {"mbps": 1000, "latency_ms": 20}
    assert result["seconds"]["total"] > 0.1  # It has over ten messages in a row.
    assert "on a link of 50 Mbit/s and 0.5 ms" in cli.ok("train", *job, "--mbps=50")
    assert "--mbps is out of range" in cli.error("train", *job, "--mbps=0")


def test_plan_prices_the_test_that_train_would_add(monkeypatch):
    monkeypatch.setattr("secure_vfl.lab.planning.unit_costs.LONG_ENOUGH", 0.001)
    apart, whole = (secure_vfl.plan(2000, 4, 2, test_fraction=x) for x in (0, 0.2))
    added = whole[0]["bytes"] - apart[0]["bytes"]
    assert apart.summary["test"]["bytes"] == pytest.approx(added, rel=0.001) and added > 1e7
    assert apart.summary["test"]["rows"] == 500 and "test" not in whole.summary
