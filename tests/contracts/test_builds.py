"""A home goes on using the contracts that it deployed, whatever a later release compiles."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scoretrail.contracts import builds
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.home import Home
from support import book, service
from support.checks import audit, verify
from support.tools import ROOT, solc


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """Compiled contracts in which a function and its event have gained an argument."""
    sources = shutil.copytree(builds.COMPILED.parent, tmp_path_factory.mktemp("next") / "contracts")
    path = sources / "DecisionRegistry.sol"
    text = path.read_text()
    for old, new in [
        ("ModelRetired(bytes32 indexed id,", "ModelRetired(bytes32 indexed id, bytes32 nonce,"),
        ("retireModel(bytes32 id,", "retireModel(bytes32 id, bytes32 nonce,"),
        ("emit ModelRetired(id,", "emit ModelRetired(id, nonce,"),
    ]:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    script = ROOT / "scripts" / "compile_contracts.py"
    subprocess.run([sys.executable, script, "--solc", solc(), "--sources", sources], check=True)
    return sources / "compiled"


@pytest.fixture
def next_release(changed, tmp_path, monkeypatch):
    """Installs the changed contracts, with or without the builds that came before."""

    def install(keep):
        compiled = shutil.copytree(changed, tmp_path / "compiled")
        if keep:
            shutil.copytree(builds.COMPILED, compiled / "before")
        else:
            for folder in filter(Path.is_dir, compiled.iterdir()):
                shutil.rmtree(folder)
        monkeypatch.setattr(builds, "COMPILED", compiled)
        builds.build_with_code.cache_clear()

    yield install
    builds.build_with_code.cache_clear()


def test_old_and_new_homes_work_side_by_side_after_a_contract_changes(
    live, next_release, cli, tmp_path
):
    next_release(keep=True)
    with Home(live.home.path) as old, Home(tmp_path / "new") as new:
        book.register(new, live.loans)
        service.enrol(new)
        service.approve(new, model_id := book.train(new), cutoff="0.4")
        for home, id in ((old, live.model_id), (new, model_id)):
            [made] = service.decide(home, live.loans[:1])
            cli(home, "retire", id)
            assert audit(home, deep=True).verdict == "verified"
            assert verify(pack(home, made.decision_id), checkpoint(home)).verdict == "verified"
        codes = [home.registry.contracts["DecisionRegistry"].code for home in (old, new)]
    assert codes[0] != codes[1]


def test_code_of_no_release_is_a_substituted_contract(live, next_release):
    kept = checkpoint(live.home)
    bundle = pack(live.home, service.decide(live.home, live.loans[:1])[0].decision_id)
    next_release(keep=False)
    for result in (audit(live.home), verify(bundle, kept)):
        assert [finding.code for finding in result.findings] == ["contract-substituted"]


def test_the_builds_of_each_release_are_kept_apart_from_the_current_ones():
    for fixture in (ROOT / "tests" / "released").glob("*.zip"):
        registry = json.loads(zipfile.ZipFile(fixture).read("checkpoint.json"))["registry"]
        for name, deployment in registry["contracts"].items():
            kept = map(builds._read, builds.COMPILED.glob(f"*/{name}.json"))
            assert deployment["code"] in [build.code for build in kept]
