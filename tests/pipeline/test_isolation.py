"""Training in a fresh process touches no network, prints nothing and leaves no file of its own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from catboost import CatBoost

from scoretrail.pipeline.learners.ensembles import TrainingData, fit_ensemble

# The hook refuses each attempt as well as noting it, so that a regression contacts nothing.
SCRIPT = """
import sys

attempts = []

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.getaddrinfo", "socket.sendto"):
        # urllib3 binds a loopback socket on import, to see whether IPv6 works, and never listens.
        if event != "socket.bind" or arguments[1] != ("::1", 0):
            attempts.append((event, arguments))
        raise OSError("refused by the test")

sys.addaudithook(watch)

import numpy as np
from scoretrail.pipeline.estimator import CreditClassifier

values = np.random.default_rng(0).normal(size=(300, 4))
for recipe, settings in (("auto", {"extras": "always"}), ("lr-stack", {})):
    learner = CreditClassifier(recipe, "quick", settings={"trees": 20, **settings})
    learner.fit(values[:, 1:], values.sum(1) > 1)
assert "tpot" in sys.modules
assert not attempts, attempts
"""


def test_training_is_silent_offline_and_tidy(tmp_path):
    room = tmp_path / "room"
    room.mkdir()
    places = ("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")
    # TPOT imports matplotlib, which here has nowhere to keep its list of fonts.
    settings = {"OMP_NUM_THREADS": "2", "MPLCONFIGDIR": f"{os.devnull}/matplotlib"}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=room,
        env=os.environ | dict.fromkeys(places, str(room)) | settings,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert list(room.iterdir()) == []


def test_catboost_fits_take_turns_and_do_not_depend_on_the_threads(monkeypatch):
    values, fit, inside = np.random.default_rng(0).normal(size=(30_000, 6)), CatBoost._train, []
    bad, weights = (values.sum(1) > 1).astype(int), 1 + abs(values[:, 0])
    data = TrainingData(
        values[:, 1:], bad, weights, 0, (values[:900, 1:], bad[:900]), [1, 0, 0, 1, 0]
    )

    def alone(*arguments):
        inside.append(None)
        fit(*arguments)
        assert len(inside) == 1
        inside.pop()

    def margins(_):
        return fit_ensemble("catboost", data, {"trees": 20}).margin(data.matrix).tobytes()

    monkeypatch.setattr(CatBoost, "_train", alone)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    first = margins(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(margins, range(3))) == {first}
