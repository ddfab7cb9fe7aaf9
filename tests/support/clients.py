"""Nodes other than anvil, and a proxy that answers as those do which cannot be run here."""

import json
import os
import subprocess
import threading
import time
from contextlib import AbstractContextManager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from support.parts import Peer, free_port
from support.tools import ROOT, tool

TOOLS = ROOT / "tests" / "tools"
ZERO = "0x" + "00" * 32


def _node(folder, package, *arguments):
    tool(str(TOOLS / "node_modules" / ".bin" / package))
    folder.mkdir(exist_ok=True)
    (folder / "package.json").write_text('{"type": "module"}')
    quiet = {"HOME": str(folder), "CI": "1", "HARDHAT_DISABLE_TELEMETRY": "true"}
    command = [tool("node"), *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, env=os.environ | quiet, stdout=subprocess.DEVNULL)


class Hardhat(Peer):
    def __init__(self, folder, hardfork, *continues):
        super().__init__()
        self._folder, self._arguments = folder / hardfork, (self._port, hardfork, *continues)

    def _start(self):
        return _node(self._folder, "hardhat", TOOLS / "hardhat.mjs", *self._arguments)

    def fund(self, address):
        self("hardhat_setBalance", address, hex(10**22))


class EthereumJs(Peer):
    """It has no peers and no discovery. A thread stands in for the consensus client."""

    def __init__(self, folder, funded):
        super().__init__()
        self._folder, self._funded, self._engine = folder / "client", funded, free_port()
        self._stopped = threading.Event()

    def _start(self):
        forks = "homestead eip150 eip155 eip158 byzantium constantinople petersburg istanbul berlin"
        config = {f"{fork}Block": 0 for fork in (*forks.split(), "london", "mergeNetsplit")}
        config |= {
            "chainId": 1337,
            "terminalTotalDifficulty": 0,
            "shanghaiTime": 0,
            "cancunTime": 0,
        }
        genesis = {
            "config": config,
            "alloc": {self._funded: {"balance": hex(10**22)}},
            **{"difficulty": "0x0", "nonce": "0x0", "timestamp": "0x0", "extraData": "0x"},
            **{"gasLimit": hex(30_000_000), "baseFeePerGas": "0x7", "excessBlobGas": "0x0"},
        }
        self._folder.mkdir()
        (self._folder / "test.json").write_text(json.dumps(genesis))
        options = (
            "--gethGenesis test.json --dataDir data --sync none --isSingleNode --discV4 false "
            "--discDns false --saveReceipts --logFile false --rpc --rpcAddr 127.0.0.1 --rpcEngine "
            f"--rpcEngineAddr 127.0.0.1 --rpcEngineAuth false --rpcPort {self._port} "
            f"--rpcEnginePort {self._engine}"
        )
        program = TOOLS / "node_modules" / ".bin" / "ethereumjs"
        return _node(self._folder, "ethereumjs", program, *options.split())

    def __enter__(self):
        super().__enter__()
        self._miner = threading.Thread(target=self._mine)
        self._miner.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._miner.join()
        super().__exit__()

    def fund(self, address):
        assert address == self._funded

    def _mine(self):
        def engine(method, *params):
            return self(f"engine_{method}V3", *params, url=f"http://127.0.0.1:{self._engine}")

        def choose(head, attributes=None):
            state = dict.fromkeys(("headBlockHash", "safeBlockHash", "finalizedBlockHash"), head)
            return engine("forkchoiceUpdated", state, attributes)

        head = self("eth_getBlockByNumber", "latest", False)
        while not self._stopped.wait(0.2):
            if not self("txpool_content")["pending"]:
                continue
            attributes = {
                "timestamp": hex(max(int(time.time()), int(head["timestamp"], 16) + 1)),
                **{"prevRandao": ZERO, "parentBeaconBlockRoot": ZERO, "withdrawals": []},
                "suggestedFeeRecipient": "0x" + "11" * 20,
            }
            started = choose(head["hash"], attributes)
            block = engine("getPayload", started["payloadId"])["executionPayload"]
            assert engine("newPayload", block, [], ZERO)["status"] == "VALID"
            choose(block["blockHash"])
            head = block | {"hash": block["blockHash"]}


class Proxy(AbstractContextManager):
    """`answer(method, params, forward)` gives each request's `result` or `error`."""

    def __init__(self, node, answer=lambda method, params, forward: forward()):
        self.node, self.answer = node, answer

    def __enter__(self):
        proxy, client = self, httpx.Client(timeout=120)

        def reply(request):
            def forward(params=request["params"]):
                return client.post(proxy.node.url, json=request | {"params": params}).json()

            answer = proxy.answer(request["method"], request["params"], forward)
            return {"jsonrpc": "2.0", "id": request["id"]} | answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                requests = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps([*map(reply, requests)]).encode())

            def log_message(self, *_):
                pass

        self._server, self._client = ThreadingHTTPServer(("127.0.0.1", 0), Handler), client
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._client.close()

    def fund(self, address):
        self.node.fund(address)
