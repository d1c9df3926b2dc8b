"""Runs coroutines in lock-step, so that their messages share round trips and still keep one order.

Tasks would not do: every party must send and receive in the same order, whatever its pace.
"""

import types
from collections.abc import Coroutine, Generator
from typing import Any

_TURN = object()


@types.coroutine
def _give_way() -> Generator[object, None, None]:
    yield _TURN


@types.coroutine
def _one_turn(coroutine: Coroutine[Any, Any, Any]) -> Generator[Any, None, tuple[bool, Any]]:
    """Whether it has ended, and its result. All else that it waits for goes to the event loop."""
    try:
        waiting = coroutine.send(None)
        while waiting is not _TURN:
            try:
                yield waiting
            except BaseException as error:
                waiting = coroutine.throw(error)
            else:
                waiting = coroutine.send(None)
    except StopIteration as ended:
        return True, ended.value
    return False, None


class Turns:
    def __init__(self) -> None:
        self.times = 1
        """How many like steps the one that is running stands for. Above one only in a count."""
        self._depth = 0

    async def give_way(self) -> None:
        """To any others that run together with the caller."""
        if self._depth:
            await _give_way()

    async def together(self, *coroutines: Coroutine[Any, Any, Any]) -> list[Any]:
        """Their results. Each takes one step in turn."""
        times, outermost, results = self.times, not self._depth, [None] * len(coroutines)
        running = dict.fromkeys(range(len(coroutines)), times)
        self._depth += 1
        try:
            while running:
                for place in [*running]:
                    self.times = running[place]
                    ended, results[place] = await _one_turn(coroutines[place])
                    running[place] = self.times
                    if ended:
                        del running[place]
                self.times = times
                if running and not outermost:
                    await _give_way()
        finally:
            self._depth -= 1
            for coroutine in coroutines:
                coroutine.close()
        return results
