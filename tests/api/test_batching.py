import asyncio
import threading

from scoretrail.api.web.batching import Batches


def test_requests_join_the_next_call_of_their_key_and_keep_their_own_answers():
    calls, begun, allowed = [], threading.Event(), threading.Event()

    def serve(key, requests):
        calls.append((key, requests))
        if requests == ["a"]:
            begun.set()
            assert allowed.wait(60)
        if key == "down":
            raise OSError
        return [ValueError() if each == "bad" else each.upper() for each in requests]

    async def run():
        batches = Batches(serve)
        first = asyncio.create_task(batches.ask("k", "a"))
        await asyncio.to_thread(begun.wait, 60)
        gone, *later = (asyncio.create_task(batches.ask("k", r)) for r in ("gone", "bad", "b"))
        other = await asyncio.gather(
            batches.ask("down", "x"), batches.ask("down", "y"), return_exceptions=True
        )
        gone.cancel()
        allowed.set()
        own = await asyncio.gather(first, *later, return_exceptions=True)
        assert not batches._waiting
        return [each if isinstance(each, str) else type(each) for each in (*own, *other)]

    assert asyncio.run(run()) == ["A", ValueError, "B", OSError, OSError]
    assert calls == [("k", ["a"]), ("down", ["x", "y"]), ("k", ["gone", "bad", "b"])]


def test_a_call_waits_for_as_many_as_were_present_but_a_lone_request_does_not_wait():
    calls = []

    async def run():
        batches = Batches(lambda _, requests: calls.append(requests) or requests, linger=60)
        await batches.ask("k", 1)
        assert not batches._waiting
        await asyncio.gather(batches.ask("k", 2), batches.ask("k", 3))
        early = asyncio.create_task(batches.ask("k", 4))
        await asyncio.sleep(0.02)
        return await asyncio.gather(early, batches.ask("k", 5))

    assert asyncio.run(run()) == [4, 5]
    assert calls == [[1], [2, 3], [4, 5]]
