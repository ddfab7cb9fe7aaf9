"""Storage from which one row can be erased without rewriting the others.

`sqlite_layout` and `postgres_layout` in the store explain what is built here.
"""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"

_PLAIN = {
    "record": "batch position uid version commitment erasure".split(),  # noqa: SIM905
    "decision": "portfolio_id number id body overrides batch erasure retry_key voucher".split(),  # noqa: SIM905
}
_ERASABLE = {"record": ["salt", "content"], "decision": ["salt", "sealed", "uid"]}
_ORDER = {"record": "batch, position", "decision": "portfolio_id, number"}
_NO_SLOT = 1 << 32
"""Slots count on from here, so that SQLite stores each in six bytes."""
_ROWS_PER_KEY = 1024


def upgrade() -> None:
    op.create_table(
        "applications",
        sa.Column("digest", sa.BigInteger(), primary_key=True),
        sa.Column("batch", sa.Integer(), primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "application_scopes",
        sa.Column("scope", sa.Text(), primary_key=True),
        sa.Column("batch", sa.Integer(), nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        _on_sqlite()
    else:
        _on_postgres()


def _run(*statements: str) -> None:
    for statement in statements:
        op.execute(sa.text(statement.replace(":", r"\:")))


def _each(template: str, names: list[str]) -> str:
    return ", ".join(template.format(name) for name in names)


def _bucket(uid: str) -> str:
    """The first four hexadecimal digits, as a number."""
    digits = (f"instr('123456789abcdef', substr({uid}, {n + 1}, 1))" for n in range(4))
    return " + ".join(f"{digit} * {16 ** (3 - n)}" for n, digit in enumerate(digits))


def _on_sqlite() -> None:
    plain = _PLAIN["decision"]
    own = "slot = (SELECT slot FROM decision_rows WHERE id = old.id)"
    _run(
        "ALTER TABLE decisions RENAME TO former",
        """CREATE TABLE decision_rows (
            slot INTEGER PRIMARY KEY, portfolio_id TEXT NOT NULL, number INTEGER NOT NULL,
            id TEXT NOT NULL UNIQUE, body TEXT NOT NULL, overrides TEXT, batch INTEGER,
            erasure INTEGER, retry_key TEXT UNIQUE, voucher TEXT, UNIQUE (portfolio_id, number)
        )""",
        "CREATE INDEX ix_decision_rows_overrides ON decision_rows (overrides)",
        """CREATE TABLE decision_secrets (
            slot INTEGER PRIMARY KEY, previous INTEGER, uid TEXT, salt BLOB, sealed TEXT
        )""",
        f"INSERT INTO decision_secrets (slot) VALUES ({_NO_SLOT})",
        "CREATE TABLE decision_buckets (bucket INTEGER PRIMARY KEY, slot INTEGER NOT NULL)",
        f"""INSERT INTO decision_buckets
            WITH RECURSIVE each(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM each WHERE n < 65535)
            SELECT n, {_NO_SLOT} FROM each""",
        """CREATE VIEW decisions AS
            SELECT portfolio_id, number, id, body, salt, sealed, uid, overrides, batch, erasure,
                retry_key, voucher
            FROM decision_rows LEFT JOIN decision_secrets USING (slot)""",
        f"""CREATE TRIGGER insert_decision INSTEAD OF INSERT ON decisions BEGIN
            INSERT INTO decision_secrets (previous, uid, salt, sealed) VALUES (
                (SELECT slot FROM decision_buckets WHERE bucket = {_bucket("new.uid")}),
                new.uid, new.salt, new.sealed
            );
            UPDATE decision_buckets SET slot = last_insert_rowid()
                WHERE bucket = {_bucket("new.uid")};
            INSERT INTO decision_rows (slot, {", ".join(plain)})
                VALUES (last_insert_rowid(), {_each("new.{}", plain)});
        END""",
        f"""CREATE TRIGGER update_decision INSTEAD OF UPDATE ON decisions BEGIN
            UPDATE decision_secrets SET uid = new.uid, salt = new.salt, sealed = new.sealed
                WHERE {own} AND (uid, salt, sealed) IS NOT (new.uid, new.salt, new.sealed);
            UPDATE decision_rows SET {_each("{0} = new.{0}", plain)} WHERE id = old.id;
        END""",
        f"""CREATE TRIGGER delete_decision INSTEAD OF DELETE ON decisions BEGIN
            UPDATE decision_secrets SET uid = NULL, salt = NULL, sealed = NULL WHERE {own};
            DELETE FROM decision_rows WHERE id = old.id;
            DELETE FROM unmoved;
        END""",
        f"""CREATE TRIGGER relink_decision AFTER UPDATE OF uid ON decision_secrets
        WHEN old.uid IS NOT new.uid BEGIN
            UPDATE decision_secrets SET previous = old.previous
                WHERE previous = old.slot AND slot IN (
                    WITH RECURSIVE list(slot) AS (
                        SELECT slot FROM decision_buckets WHERE bucket = {_bucket("old.uid")}
                        UNION SELECT previous FROM list JOIN decision_secrets USING (slot)
                    ) SELECT slot FROM list
                );
            UPDATE decision_buckets SET slot = old.previous
                WHERE bucket = {_bucket("old.uid")} AND slot = old.slot;
            UPDATE decision_secrets SET previous = (
                SELECT slot FROM decision_buckets WHERE bucket = {_bucket("new.uid")}
            ) WHERE slot = old.slot;
            UPDATE decision_buckets SET slot = old.slot WHERE bucket = {_bucket("new.uid")};
        END""",
        "CREATE TABLE unmoved (schema_version INTEGER NOT NULL)",
        "INSERT INTO unmoved VALUES (0)",  # That is the version of a new file only.
        """CREATE TRIGGER edit_decision INSTEAD OF UPDATE OF salt, sealed, uid ON decisions
            WHEN new.erasure IS NULL OR coalesce(new.salt, new.sealed, new.uid) IS NOT NULL
            BEGIN DELETE FROM unmoved; END""",
        """CREATE TRIGGER edit_record AFTER UPDATE ON records
            WHEN old.erasure IS NOT NULL OR new.erasure IS NULL
                OR coalesce(new.salt, new.content) IS NOT NULL
            BEGIN DELETE FROM unmoved; END""",
        "CREATE TRIGGER delete_record AFTER DELETE ON records BEGIN DELETE FROM unmoved; END",
        "INSERT INTO decisions SELECT * FROM former",
        "DROP TABLE former",
        # The rows of an older file have moved, so it is rewritten as soon as the home is open.
        """INSERT INTO unscrubbed SELECT 'format-4'
            WHERE EXISTS (SELECT * FROM records) OR EXISTS (SELECT * FROM decisions)""",
    )


def _on_postgres() -> None:
    _run("CREATE EXTENSION IF NOT EXISTS pgcrypto")
    crypto = op.get_bind().scalar(
        sa.text("SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pgcrypto'")
    )
    _run(
        # Format 1 let the statistics quote whole values.
        """INSERT INTO unscrubbed SELECT 'statistics' FROM pg_stats
            WHERE tablename IN ('records', 'decisions')
              AND attname IN ('content', 'salt', 'sealed', 'uid')
              AND (tablename, attname) <> ('records', 'uid')
              AND to_regclass(format('%I.%I', schemaname, tablename)) = to_regclass(tablename)
            LIMIT 1""",
        """CREATE TABLE row_keys (
            kind text, number integer, secret bytea NOT NULL, due boolean NOT NULL,
            PRIMARY KEY (kind, number)
        )""",
        "ALTER TABLE row_keys ALTER secret SET STATISTICS 0",
        f"""CREATE FUNCTION new_secret() RETURNS bytea LANGUAGE sql
            AS 'SELECT {crypto}.gen_random_bytes(32)'""",
        # AES-256 in CBC mode, in which a random first block serves as the initialisation vector.
        f"""CREATE FUNCTION encrypted(plain bytea, secret bytea) RETURNS bytea LANGUAGE sql
            AS $$ SELECT {crypto}.encrypt({crypto}.gen_random_bytes(16) || $1, $2, 'aes') $$""",
        f"""CREATE FUNCTION decrypted(stored bytea, secret bytea) RETURNS bytea
            LANGUAGE sql IMMUTABLE AS $$ SELECT substr({crypto}.decrypt($1, $2, 'aes'), 17) $$""",
        """CREATE FUNCTION uid_tag(uid bytea, secret bytea) RETURNS bytea LANGUAGE sql IMMUTABLE
            AS 'SELECT substr(sha256($2 || $1), 1, 16)'""",
        # A sequence is not rolled back, so it also counts the rows that were never committed.
        f"""CREATE FUNCTION note_lost_rows(wanted text) RETURNS void LANGUAGE plpgsql AS $$
        DECLARE
            newest bigint := (SELECT max(number) FROM row_keys WHERE kind = wanted);
            drawn bigint := pg_sequence_last_value(wanted || '_places') + 1;
            stored bigint;
        BEGIN
            EXECUTE format('SELECT count(*) FROM %I WHERE key = $1', wanted || '_rows')
                INTO stored USING newest;
            UPDATE row_keys SET due = true WHERE kind = wanted AND number = newest
                AND stored < least({_ROWS_PER_KEY}, drawn - newest * {_ROWS_PER_KEY});
        END $$""",
        # The lock keeps the key from being replaced until this transaction has ended.
        f"""CREATE FUNCTION next_key(wanted text, place bigint) RETURNS row_keys
        LANGUAGE plpgsql AS $$
        DECLARE
            own integer := place / {_ROWS_PER_KEY};
            key row_keys;
        BEGIN
            SELECT * INTO key FROM row_keys WHERE kind = wanted AND number = own FOR SHARE;
            IF NOT FOUND THEN
                PERFORM note_lost_rows(wanted);
                INSERT INTO row_keys VALUES (wanted, own, new_secret(), false) RETURNING * INTO key;
            END IF;
            RETURN key;
        END $$""",
    )
    for kind in _PLAIN:
        _encrypt(kind)


def _encrypt(kind: str) -> None:
    db, view, rows = op.get_bind(), f"{kind}s", f"{kind}_rows"
    plain, erasable = _PLAIN[kind], _ERASABLE[kind]
    given = {n: "new.salt" if n == "salt" else f"convert_to(new.{n}, 'UTF8')" for n in erasable}
    hidden = {name: f"encrypted({value}, own.secret)" for name, value in given.items()}
    shown = {name: f"convert_from(decrypted({name}, secret), 'UTF8')" for name in erasable}
    shown["salt"] = "decrypted(salt, secret)"
    columns = [
        f"{shown.get(name, f'{rows}.{name}')} AS {name}"
        for name in (column["name"] for column in sa.inspect(db).get_columns(view))
    ]
    _run(
        f"ALTER TABLE {view} RENAME TO former",
        *(["DROP INDEX ix_decisions_uid"] if kind == "decision" else []),
        f"CREATE TABLE {rows} (LIKE former INCLUDING INDEXES, key integer NOT NULL)",
        f"ALTER TABLE {rows} {_each('ALTER {} TYPE bytea USING NULL', erasable)}",
        f"CREATE INDEX ON {rows} (key)",
    )
    if kind == "decision":
        hidden["tag"] = f"uid_tag({given['uid']}, own.secret)"
        _run(f"ALTER TABLE {rows} ADD tag bytea", f"CREATE INDEX ON {rows} (tag)")
    same = f"({_ORDER[kind]}) = ({_each('old.{}', _ORDER[kind].split(', '))})"
    _run(
        f"CREATE SEQUENCE {kind}_places MINVALUE 0",
        f"GRANT USAGE ON {kind}_places TO PUBLIC",  # Grants on all tables leave sequences out.
        f"""CREATE VIEW {view} AS SELECT {", ".join(columns)}
            FROM {rows} LEFT JOIN row_keys ON kind = '{kind}' AND row_keys.number = key""",
        f"""CREATE FUNCTION write_{kind}() RETURNS trigger LANGUAGE plpgsql AS $$
        DECLARE
            own row_keys;
        BEGIN
            IF tg_op = 'INSERT' THEN
                own := next_key('{kind}', nextval('{kind}_places'));
                INSERT INTO {rows} ({", ".join([*plain, *hidden])}, key)
                    VALUES ({_each("new.{}", plain)}, {", ".join(hidden.values())}, own.number);
                RETURN new;
            END IF;
            IF tg_op = 'DELETE'
                OR ({_each("old.{}", erasable)}) IS DISTINCT FROM ({_each("new.{}", erasable)})
            THEN
                UPDATE row_keys SET due = true
                    WHERE kind = '{kind}' AND number = (SELECT key FROM {rows} WHERE {same})
                    RETURNING * INTO own;
                IF tg_op = 'DELETE' THEN
                    DELETE FROM {rows} WHERE {same};
                    RETURN old;
                END IF;
                UPDATE {rows} SET ({", ".join(hidden)}) = ({", ".join(hidden.values())})
                    WHERE {same};
            END IF;
            UPDATE {rows} SET {_each("{0} = new.{0}", plain)} WHERE {same};
            RETURN new;
        END $$""",
        f"""CREATE TRIGGER write INSTEAD OF INSERT OR UPDATE OR DELETE ON {view}
            FOR EACH ROW EXECUTE FUNCTION write_{kind}()""",
        f"INSERT INTO {view} SELECT * FROM former ORDER BY {_ORDER[kind]}",
    )
    _hand_over([view, rows, "row_keys"])
    _run("DROP TABLE former")


def _hand_over(relations: list[str]) -> None:
    """Whoever could use the former table can use what replaces it."""
    grants = sa.text(
        "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
        "FROM pg_class, aclexplode(relacl) WHERE oid = 'former'::regclass"
    )
    for privilege, role in op.get_bind().execute(grants).all():
        _run(f"GRANT {privilege} ON {', '.join(relations)} TO {role}")
        if privilege == "INSERT":  # Adding a row locks its key.
            _run(f"GRANT SELECT, UPDATE ON row_keys TO {role}")
