"""A real PostgreSQL server and a real Ethereum node, each on a free loopback port."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import AbstractContextManager, suppress

import httpx
import psycopg

from scoretrail.ledger.home import Home
from support.tools import foundry, postgres, until


def environment(home):
    """The variables that give another process the same parts."""
    return {
        f"SCORETRAIL_{name.upper()}": str(getattr(value, "get_secret_value", lambda v=value: v)())
        for name, value in home.backends
        if value is not None
    }


def impatient(home, **parts):
    return Home(home.path, home.backends.model_copy(update={"wait_seconds": 0.01, **parts}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres(AbstractContextManager):
    def __enter__(self):
        self._server, self._names = postgres("postgres"), itertools.count()
        self._folder, self._port = tempfile.mkdtemp(prefix="scoretrail-pg-"), free_port()
        self._as = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # It refuses root.
        if self._as:
            shutil.chown(self._folder, "nobody")
        setup = [postgres("initdb"), "-D", self._folder, "-U", "test", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*setup, "--no-sync"], check=True, capture_output=True, **self._as)
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = ["-D", self._folder, "-h", "127.0.0.1", "-p", str(self._port), "-k", ""]
        options += ["-c", "fsync=off"]  # Tests kill the server, but never the machine.
        self._process = subprocess.Popen(
            [self._server, *options], stderr=subprocess.DEVNULL, **self._as
        )
        until(self._answers)

    def crash(self):
        """An immediate shutdown, which writes nothing more and needs recovery."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def new_database(self, options=""):
        name = f"home{next(self._names)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name} {options}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://test@127.0.0.1:{self._port}/{name}"

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True


class Peer(AbstractContextManager):
    """A node in a process of its own."""

    def __init__(self):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        self._process = self._start()
        self._client = httpx.Client(timeout=120)
        until(self._answers)
        return self

    def __exit__(self, *_):
        self._client.close()
        self._process.terminate()
        self._process.wait()

    def __call__(self, method, *params, url=None):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = self._client.post(url or self.url, json=request).json()
        assert "error" not in answer, answer
        return answer["result"]

    def _answers(self):
        assert self._process.poll() is None, "the node did not start"
        with suppress(httpx.TransportError):
            return self("eth_chainId")


class Anvil(Peer):
    def __init__(self, *options):
        super().__init__()
        self._options = options

    def _start(self):
        command = [foundry("anvil"), "--host", "127.0.0.1", "--port", str(self._port), "--silent"]
        return subprocess.Popen([*command, *self._options])

    def fund(self, address):
        self("anvil_setBalance", address, hex(10**22))
