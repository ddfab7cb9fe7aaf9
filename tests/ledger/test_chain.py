import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from eth_account import Account
from eth_utils import ValidationError
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import inspect
from trie import HexaryTrie

from scoretrail.ledger.chain.storage_trie import StorageTrie
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.store.tables import metadata
from support import book
from support.checks import audit
from support.provider import web3_of

# Keys that share long stretches make extensions and inlined nodes, which random ones never do.
KEYS = st.tuples(*[st.sampled_from([b"\x00", b"\x01", b"\x10"])] * 4).map(
    lambda parts: parts[0] + bytes(14) + parts[1] + bytes(14) + parts[2] + parts[3]
) | st.binary(min_size=32, max_size=32)
VALUES = st.none() | st.binary(min_size=1, max_size=33) | st.binary(min_size=1, max_size=1)


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=25), max_size=5))
def test_the_bulk_trie_is_the_ethereum_trie(transactions):
    reference, nodes = HexaryTrie({}), {}
    root = reference.root_hash
    for writes in transactions:
        trie = StorageTrie(nodes, root)
        for key, value in writes.items():
            assert trie[key] == reference[key]
            if value is None:
                del trie[key], reference[key]
            else:
                trie[key] = reference[key] = value
        root = trie.root_hash
        assert root == reference.root_hash
        assert all(HexaryTrie(nodes, root)[key] == trie[key] == reference[key] for key in writes)


def test_each_home_has_its_own_keys_chain_id_and_genesis(home, tmp_path):
    with Home(tmp_path / "other") as other:
        assert other.keys.signing_keys != home.keys.signing_keys
        assert other.keys.uid_secret != home.keys.uid_secret
        assert other.registry.chain_id != home.registry.chain_id
        assert other.registry.genesis != home.registry.genesis
        assert stat.S_IMODE(other.path.stat().st_mode) == 0o700
        for name in ("keys.json", "store.sqlite", "chain.sqlite"):
            assert stat.S_IMODE((other.path / name).stat().st_mode) == 0o600


def test_a_transaction_for_another_chain_is_refused(home):
    fields = {"nonce": 2, "to": "0x" + "11" * 20, "gas": 21_000, "gasPrice": 10**10, "chainId": 1}
    signed = Account.sign_transaction(fields, home.keys.signing_keys[0]).raw_transaction
    before = home.chain.head()
    with pytest.raises(ValidationError, match="signed for chain 1"):
        home.chain.send(signed)
    assert home.chain.head() == before


def test_block_times_follow_the_clock(home):
    started = int(time.time())
    for loan in book.loans(15):
        book.register(home, [loan])
    assert started <= web3_of(home.chain).eth.get_block("latest")["timestamp"] <= time.time()


@pytest.mark.real_parts
def test_threads_and_handles_that_share_a_home_lose_nothing(home):
    loans = book.loans(60)
    with Home(home.path, home.backends) as second, ThreadPoolExecutor(6) as pool:
        parts = [((home, second)[n % 2], loans[n * 5 : n * 5 + 10]) for n in range(11)]
        summaries = list(pool.map(lambda part: book.register(*part), parts))
    assert sum(summary.registered for summary in summaries) == 60
    result = audit(home)
    assert (result.verdict, result.checked["record"]) == ("verified", 60)


def test_nothing_guessable_is_in_any_transaction(trained):
    home, loan = trained.home, trained.loans[0]
    blocks = [home.chain.raw_block(number) for number in range(4, home.chain.head()[0] + 1)]
    sent = b"".join(part for block in blocks for part in (*block.transactions, *block.receipts))
    from hashlib import sha256

    from eth_hash.auto import keccak

    for word in (loan["loan_id"], loan["housing"], "loans", "lender", "modeller", "debt_ratio"):
        for form in (word.encode(), sha256(word.encode()).digest(), keccak(word.encode())):
            assert len(form) < 5 or form not in sent


def test_a_lost_chain_or_key_is_never_replaced_by_a_new_one(trained):
    for name in ("chain.sqlite", "keys.json"):
        (trained.home.path / name).rename(trained.home.path / "away")
        with Home(trained.home.path) as home, pytest.raises(Unavailable, match=name):
            book.register(home, book.loans(1, start=9000))
        (trained.home.path / "away").rename(trained.home.path / name)


@pytest.mark.real_parts
def test_the_migrations_build_the_tables_that_the_code_uses(home):
    with home.database.reading() as db:
        views = inspect(db).get_view_names()
        tables = metadata.tables.keys() - views
        own = {"include_object": lambda _, name, kind, *__: kind != "table" or name in tables}
        assert compare_metadata(MigrationContext.configure(db, opts=own), metadata) == []
        for view in views:
            columns = [column["name"] for column in inspect(db).get_columns(view)]
            assert columns == metadata.tables[view].c.keys()


def test_a_database_of_a_newer_format_is_refused(home):
    book.sql(home, "UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(Unavailable, match="format 999"):
        Home(home.path)
