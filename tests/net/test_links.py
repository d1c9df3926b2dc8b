"""How far a sender may run ahead."""

import asyncio

import pytest

from secure_vfl.net.links import linked_pair


@pytest.mark.parametrize(("size", "ahead"), [(1, 256), (1 << 20, 8), (1 << 24, 2)])
def test_a_sender_waits_once_its_backlog_is_full(size, ahead):
    async def main():
        here, there = linked_pair()
        for _ in range(ahead):
            await here.write(bytes(size))
        waiting = asyncio.create_task(here.write(bytes(size)))
        await asyncio.sleep(0)
        assert not waiting.done() and len(await there.read()) == size
        await waiting

    asyncio.run(asyncio.wait_for(main(), 20))
