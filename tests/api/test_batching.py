import asyncio
import socket
import threading

import httpx

from scoretrail.api.web.batching import Batches
from scoretrail.ledger.admin import users
from scoretrail.ledger.decisions import log
from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.services.deciding.decision_service import DecisionRequest, DecisionService
from support import book
from support.server import serving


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


def requests(*applicants, key=None, by="decider"):
    return [DecisionRequest(tape_of([each]), by, key) for each in applicants]


def test_no_request_settles_how_anothers_cells_are_read(live):
    def read(answer):
        if isinstance(answer, BadInput):
            return answer.problems
        return log.show(live.home, answer[0].decision_id).values

    service, [one, two] = DecisionService(live.home), book.loans(2, start=7000)
    applicants = one | {"income": "41,250"}, two | {"income": "2500,5"}
    for asked in (applicants, (one, two), (one | {"income": "none of it"}, two)):
        together = service.decide_together("loans", requests(*asked))
        for applicant, answer in zip(asked, together, strict=True):
            [alone] = service.decide_together("loans", requests(applicant))
            assert read(answer) == read(alone)


def test_requests_that_are_stored_together_keep_their_senders_and_find_their_retries(live):
    one, two, three = book.loans(3, start=7000)
    asked = [*requests(one, one, two, key="k"), *requests(two, by="other"), *requests(three, three)]
    first, again, other, *rest = DecisionService(live.home).decide_together("loans", asked)
    assert again == first
    assert isinstance(other, Conflict)
    assert [(made.number, made.by, made.earlier_count) for [made] in (first, *rest)] == [
        (41, "decider", 0),
        (42, "other", 0),
        (43, "decider", 0),
        (44, "decider", 1),
    ]


def test_a_server_refuses_endless_headers_and_takes_a_long_body(home):
    token = users.add(home, "admin", "admin").token
    with serving(home) as url, httpx.Client(base_url=url) as client:
        with socket.create_connection((client.base_url.host, client.base_url.port), 30) as raw:
            raw.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\nPadding: ".ljust(64 << 10, b"x"))
            assert raw.recv(1000).startswith(b"HTTP/1.1 400")
        body = {"id": 1, "method": "eth_blockNumber", "padding": "x" * 500_000}
        answer = client.post("/v1/rpc", json=body, headers={"Authorization": f"Bearer {token}"})
        assert "result" in answer.json()
