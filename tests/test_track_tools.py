"""What people do with a tracked history: activity, undo, secrets, schemas and retention."""

import random
import subprocess
from contextlib import contextmanager

import psycopg
import pytest

SHOP = """
CREATE SCHEMA shop;
CREATE TABLE shop.customer (id int PRIMARY KEY, name text, boss int REFERENCES shop.customer
                            ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE shop.orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, tags text[], doc json,
                          customer int REFERENCES shop.customer
                          ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE shop.line (orders int REFERENCES shop.orders ON DELETE CASCADE, n int, qty int,
                        twice int GENERATED ALWAYS AS (qty * 2) STORED, PRIMARY KEY (orders, n));
SELECT scd_track_schema('shop');
"""
ITEM = """
CREATE TABLE item (k int PRIMARY KEY, v text, pw text);
INSERT INTO item VALUES (1, 'a', 'secret'), (2, 'a', 'secret');
"""


@contextmanager
def refused(sqlstate, naming=""):
    with pytest.raises(psycopg.Error) as caught:
        yield
    diag = caught.value.diag
    assert diag.sqlstate == sqlstate, caught.value
    assert naming in f"{diag.message_primary} {diag.message_detail}"


def state(db):
    return [db.rows(f"SELECT t::text FROM shop.{table} t ORDER BY 1")
            for table in ("customer", "orders", "line")]


def newest(db):
    return db.one("SELECT max(transaction) FROM scd_activity()")


def dump(db):
    return subprocess.run(["pg_dump", db.name], check=True, capture_output=True, text=True).stdout


def assert_sound(db):
    assert db.rows("SELECT problem, detail FROM scd_dimensions, scd_check(dimension) "
                   "WHERE severity <> 'info'") == []


def test_undoing_the_newest_transactions_gives_each_earlier_state(db):
    rng = random.Random(31)
    db.run(SHOP)
    past = []
    for _ in range(40):
        before = state(db)
        db.run("BEGIN")
        for _ in range(rng.randint(1, 6)):
            a, b = rng.randrange(5), rng.randrange(5)
            db.run("SAVEPOINT s")
            try:
                db.run(rng.choice([
                    f"INSERT INTO shop.customer VALUES ({a}, 'new', NULL)",
                    f"INSERT INTO shop.customer VALUES ({a}, NULL, {b})",
                    f"UPDATE shop.customer SET name = '{b}', boss = {b} WHERE id = {a}",
                    f"UPDATE shop.customer SET id = {b} WHERE id = {a}",
                    f"DELETE FROM shop.customer WHERE id = {a}",
                    f"""INSERT INTO shop.orders (customer, tags, doc)
                        SELECT id, '[0:0]={{x}}', 'null' FROM shop.customer WHERE id <= {a}""",
                    f"UPDATE shop.orders SET customer = {b}, tags = NULL WHERE id % 5 = {a}",
                    f"INSERT INTO shop.line SELECT id, {a}, {b} FROM shop.orders",
                    f"UPDATE shop.line SET qty = qty + 1 WHERE n = {a}"]))
            except psycopg.IntegrityError:
                db.run("ROLLBACK TO s")
        db.run("COMMIT")
        if state(db) != before:
            past.append((newest(db), before))
    assert len(past) > 25
    for transaction, before in reversed(past):
        db.run("CALL scd_undo(%s)", transaction)
        assert state(db) == before
    assert_sound(db)


@pytest.mark.parametrize("later, naming", [
    ("UPDATE shop.customer SET name = 'c' WHERE id = 1", '"name" of row {"id": 1}'),
    ("DELETE FROM shop.customer WHERE id = 1", "removed since"),
    ("INSERT INTO shop.customer VALUES (2)", "added again"),
    ("UPDATE shop.customer SET boss = 1 WHERE id = 3", '"boss" of row {"id": 3}'),
    ("INSERT INTO shop.orders (customer) VALUES (3)", "orders_customer_fkey"),
    ("UPDATE shop.customer SET boss = 3 WHERE id = 1", "customer_boss_fkey"),
    ("""CREATE TABLE loose (id int REFERENCES shop.customer ON DELETE CASCADE);
        INSERT INTO loose VALUES (3)""", "loose_id_fkey")])
def test_undo_takes_no_later_edit_with_it(db, later, naming):
    db.run(SHOP + "INSERT INTO shop.customer VALUES (1, 'a'), (2, 'a')")
    db.run("""UPDATE shop.customer SET name = 'b' WHERE id = 1;
        DELETE FROM shop.customer WHERE id = 2; INSERT INTO shop.customer VALUES (3)""")
    transaction = newest(db)
    db.run(later)
    before = state(db)
    with refused("55000", naming):
        db.run("CALL scd_undo(%s)", transaction)
    assert state(db) == before


SWAP = "; ".join(f"UPDATE item SET k = {new} WHERE k = {old}"
                 for old, new in [(1, 0), (2, 1), (0, 2)])


@pytest.mark.parametrize("arguments, change, later, naming", [
    (", mask => '{pw}'", SWAP, "", '"pw"'),
    (", exclude => '{pw}'", SWAP + "; SET CONSTRAINTS ALL IMMEDIATE", "", '"pw"'),
    (""", options => '{"type1": ["pw"]}'""", SWAP, "", '"pw"'),
    (", mask => '{pw}'", "DELETE FROM item WHERE k = 1; UPDATE item SET k = 1", "", '"pw"'),
    (", exclude => '{pw}'",
     "UPDATE item SET k = 3 WHERE k = 1; INSERT INTO item VALUES (1, 'c', 'own')", "", '"pw"'),
    ("", SWAP, "UPDATE item SET pw = 'own' WHERE k = 1", '"pw"'),
    ("", SWAP, "ALTER TABLE item ADD n serial", '"n"'),
    ("", "INSERT INTO loose VALUES (1); " + SWAP, "", "loose_k_fkey"),
    ("", SWAP, "", None)])
def test_undo_gives_no_row_what_belongs_to_another(db, arguments, change, later, naming):
    db.run(ITEM + f"""UPDATE item SET v = k; SELECT scd_track('item'{arguments});
        CREATE TABLE loose (k int REFERENCES item ON UPDATE CASCADE)""")
    db.run(change)
    transaction = newest(db)
    db.run(later or "SELECT")
    if naming:
        with refused("55000", naming):
            db.run("CALL scd_undo(%s)", transaction)
        db.run("UPDATE item SET v = 'later'")
        transaction = newest(db)
    db.run("CALL scd_undo(%s)", transaction)
    assert db.rows("SELECT FROM item WHERE v = 'later' OR %s AND v <> k::text", not naming) == []


def test_undo_keeps_a_row_whose_secret_changed_since(db):
    db.run(ITEM + "SELECT scd_track('item', mask => '{pw}')")
    db.run("INSERT INTO item VALUES (3, 'c', 'first')")
    transaction = newest(db)
    db.run("BEGIN; CALL scd_undo(%s); ROLLBACK", transaction)
    db.run("UPDATE item SET pw = 'second' WHERE k = 3")
    with refused("55000", '"pw"'):
        db.run("CALL scd_undo(%s)", transaction)


def test_undo_loses_no_row_to_its_own_cascade(db):
    db.run("""CREATE TABLE plan (id int PRIMARY KEY, code text UNIQUE);
        CREATE TABLE price (change int PRIMARY KEY,
                            code text REFERENCES plan (code) ON DELETE CASCADE);
        INSERT INTO plan VALUES (4, 'pro'); INSERT INTO price VALUES (1, 'pro');
        SELECT scd_track('plan'), scd_track('price')""")
    db.run("DELETE FROM plan; INSERT INTO plan VALUES (5, 'pro')")
    with refused("55000", "puts back in public.price"):
        db.run("CALL scd_undo(%s)", newest(db))


def test_a_redaction_does_not_pass_over_a_masked_column(db):
    db.run(ITEM + "SELECT scd_track('item', mask => '{pw}')")
    with refused("22023", "masked"):
        db.run("""CALL scd_redact('item_history', '{"k": 1}', '{"v": null, "pw": null}')""")


def test_undo_does_not_count_a_total_twice(db):
    db.run("""CREATE TABLE bill (id int PRIMARY KEY, total int); INSERT INTO bill VALUES (1, 0);
        CREATE TABLE part (id int PRIMARY KEY, n int); SELECT scd_track('bill'), scd_track('part');
        CREATE FUNCTION add() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE bill SET total = total + coalesce(NEW.n, -OLD.n); RETURN NULL; END $$;
        CREATE TRIGGER add AFTER INSERT OR DELETE ON part FOR EACH ROW EXECUTE FUNCTION add()""")
    db.run("INSERT INTO part VALUES (1, 5)")
    db.run("CALL scd_undo(%s)", newest(db))
    assert db.rows("SELECT total, (SELECT count(*) FROM part) FROM bill") == [(0, 0)]


def test_undo_refuses_what_it_cannot_do(db):
    db.run(ITEM + "SELECT scd_track('item', mask => '{pw}')")
    for statement, naming in [("UPDATE item SET v = 'b', pw = 'other' WHERE k = 1", "masked"),
                              ("UPDATE item SET k = 3 WHERE k = 2", "not recorded")]:
        db.run(statement)
        with refused("55000", naming):
            db.run("CALL scd_undo(%s)", newest(db))
    for name, sqlstate in [("17", "22023"), (None, "22004"), ("20200101-000000-000000", "P0002"),
                           ("19700101-000000-000000", "P0002")]:
        with refused(sqlstate):
            db.run("CALL scd_undo(%s)", name)


@pytest.mark.parametrize("change, kept", [
    ("ALTER TABLE item ADD token uuid DEFAULT gen_random_uuid()", "token"),
    ("ALTER TABLE item ADD n int; UPDATE item SET n = 7; ALTER TABLE item RENAME n TO m", "m"),
    ("SELECT scd_track('item', exclude => '{}')", "pw")])
def test_going_back_empties_no_column_that_came_later(db, change, kept):
    db.run(ITEM + "SELECT scd_track('item', exclude => '{pw}')")
    db.run("UPDATE item SET v = 'b'")
    transaction = newest(db)
    db.run(change)
    rows = f"SELECT v, {kept} FROM item ORDER BY k"
    expected = [("a", value) for _, value in db.rows(rows)]
    assert db.rows("SELECT DISTINCT changes FROM scd_activity() WHERE transaction = %s",
                   transaction) == [({"v": {"old": "a", "new": "b"}},)]
    db.run("""BEGIN; CALL scd_revert('item', '{"k": 1}', '2000-01-01')""")
    assert db.rows(rows)[0] == expected[0]
    db.run("ROLLBACK; CALL scd_undo(%s)", transaction)
    assert db.rows(rows) == expected


def test_undo_empties_no_column_that_the_transaction_added(db):
    db.run(ITEM + "SELECT scd_track('item')")
    db.run("UPDATE item SET v = 'b'; ALTER TABLE item ADD n serial")
    db.run("CALL scd_undo(%s)", newest(db))
    assert db.rows("SELECT v, n FROM item ORDER BY k") == [("a", 1), ("a", 2)]


def test_going_back_past_a_conversion_must_be_asked_for(db):
    db.run(ITEM + "SELECT scd_track('item')")
    db.run("UPDATE item SET v = 'b'")
    transaction = newest(db)
    db.run("ALTER TABLE item ALTER pw TYPE int USING length(pw)")
    for call in [f"scd_undo('{transaction}')", """scd_revert('item', '{"k": 1}', '2000-01-01')"""]:
        with refused("55000", "pw_old"):
            db.run(f"CALL {call}")
    db.run("UPDATE item SET pw = 7")
    db.run("CALL scd_undo(%s)", newest(db))
    db.run("CALL scd_undo(%s, fill => '{}')", transaction)
    assert db.rows("SELECT v, pw FROM item") == [("a", 6)] * 2


def test_revert(db):
    db.run(ITEM + "SELECT scd_track('item', exclude => '{pw}')")
    db.run("""UPDATE item SET v = NULL; DELETE FROM item WHERE k = 2;
        INSERT INTO item VALUES (3, 'c')""")
    for k in (1, 1, 2):
        db.run("CALL scd_revert('item', jsonb_build_object('k', %s), '2000-01-01')", k)
    with refused("P0002"):
        db.run("""CALL scd_revert('item', '{"k": 3}', '2000-01-01')""")
    assert db.rows("TABLE item ORDER BY k") == [(1, "a", "secret"), (2, "a", None), (3, "c", None)]
    assert db.notices[-1] == "rows come back to public.item with NULL in (pw)"


def test_a_row_comes_back_with_no_value_that_nobody_chose(db):
    db.run(ITEM + """ALTER TABLE item ALTER pw SET DEFAULT 'guest', ADD pin int NOT NULL DEFAULT 0;
        SELECT scd_track('item', mask => '{pw,pin}')""")
    db.run("DELETE FROM item WHERE k = 1")
    for call in [f"scd_undo('{newest(db)}', %s)",
                 """scd_revert('item', '{"k": 1}', '2000-01-01', %s)"""]:
        for fill, sqlstate in [(None, "55000"), ('{"pni": 1}', "42703"), ("[]", "22023")]:
            with refused(sqlstate):
                db.run(f"CALL {call}", fill)
        db.run(f"BEGIN; CALL {call}", '{"pin": 12}')
        assert db.rows("TABLE item ORDER BY k")[0] == (1, "a", "guest", 12)
        db.run("ROLLBACK")


@pytest.mark.parametrize("options", [
    "{}", '{"audit": false}', '{"open_end": "9999-12-31", "inclusive_end": true}'])
def test_activity_by_actor_and_time(db, options):
    db.run(ITEM + "SELECT scd_track('item', exclude => '{pw}', options => %s)", options)
    db.run("""SET LOCAL scd.actor = 'ann'; SET LOCAL scd.comment = 'why';
        UPDATE item SET v = 'b' WHERE k = 1; DELETE FROM item WHERE k = 2""")
    middle = db.one("SELECT clock_timestamp()")
    db.run("SET LOCAL scd.actor = 'bob'; INSERT INTO item VALUES (2, 'c')")
    why = None if "audit" in options else "why"
    expected = [("ann", why, {"k": 1}, "changed", {"v": {"old": "a", "new": "b"}}),
                ("ann", why, {"k": 2}, "removed", {"v": {"old": "a", "new": None}}),
                ("bob", None, {"k": 2}, "added", {"v": {"old": None, "new": "c"}})]
    for arguments, rows in [("", expected), ("actor => 'ann'", expected[:2]),
                            (f"until => '{middle}'", expected[:2]),
                            (f"'{middle}', 'infinity', 'item'", expected[2:])]:
        assert db.rows("SELECT actor, comment, business_key, change, changes "
                       f"FROM scd_activity({arguments})") == rows


def test_activity_and_undo_obey_rights(db, new_role):
    role = new_role()
    db.run(ITEM + f"""CREATE TABLE hidden (k int PRIMARY KEY);
        SELECT scd_track('item'), scd_track('hidden');
        GRANT ALL ON item TO {role}; GRANT SELECT ON item_history TO {role};
        ALTER TABLE item ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON item USING (k = 1)""")
    user = db.session(user=role)
    for statement in ["UPDATE item SET v = 'b'",
                      "UPDATE item SET v = 'c' WHERE k = 1; INSERT INTO hidden VALUES (1)"]:
        db.run(statement)
        with refused("42501", "cannot read"):
            user.run("CALL scd_undo(%s)", newest(db))
        # What scd_undo asks as the owner tells no more to those who ask it themselves.
        at = db.one("SELECT max(at) FROM scd_activity()")
        assert user.one("SELECT max(scd_internal.undo_obstacle(history, %s, 99)) "
                        "FROM unnest('{item_history,hidden_history}'::regclass[]) history",
                        at) == "hidden"
    with refused("42501"):
        user.run("SELECT scd_internal.writers('hidden_history', %s)", at)
    assert user.rows("SELECT live::text, business_key FROM scd_activity()") == [
        ("item", {"k": 1})] * 2
    with refused("42501"):
        user.run("SELECT FROM scd_activity(live => 'hidden')")
    db.run("UPDATE item SET v = 'd' WHERE k = 1")
    user.run("CALL scd_undo(%s)", newest(db))
    assert user.rows("SELECT v FROM item") == [("c",)]

    db.run(f"""REVOKE SELECT ON item FROM {role}; GRANT SELECT (k, pw) ON item TO {role};
        GRANT SELECT ON item_history TO {role}; ALTER TABLE item DISABLE ROW LEVEL SECURITY""")
    assert user.rows("SELECT DISTINCT actor, changes FROM scd_activity()") == [(None, {})]


def test_indexed_reads_do_not_scan_the_history(db):
    db.run("""CREATE TABLE head (k int PRIMARY KEY);
        INSERT INTO head SELECT generate_series(1, 999);
        CREATE TABLE part (k int PRIMARY KEY, head int, v int);
        INSERT INTO part SELECT k, 1 + k % 999, 0 FROM generate_series(1, 5000) k;
        SELECT scd_track('part')""")
    db.run("ALTER TABLE part ADD FOREIGN KEY (head) REFERENCES head; CREATE INDEX ON part (head)")
    db.run("UPDATE part SET v = 1")
    since = db.one("SELECT clock_timestamp()")
    db.run("""SET LOCAL scd.actor = 'ann';
        UPDATE part SET v = 2 WHERE k = 1; DELETE FROM part WHERE k = 2""")
    db.run("ANALYZE part_history")
    reader = db.session()
    reader.run("BEGIN")
    for query, count in [(f"scd_activity('{since}')", 2), ("scd_activity(actor => 'ann')", 2),
                         ("scd_as_of(NULL::part, now()) WHERE head = 500", 5)]:
        assert reader.one(f"SELECT count(*) FROM {query}") == count
    assert reader.one("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables "
                      "WHERE relname = 'part_history'") < 100


def test_the_audit_repeats_no_value_of_a_closed_version(db):
    db.run(ITEM + "SELECT scd_track('item')")
    states = {}
    for sql in ["UPDATE item SET v = repeat('long', 9000)", "UPDATE item SET v = '7' WHERE k = 1",
                "DELETE FROM item WHERE k = 2", "ALTER TABLE item ADD n int",
                "UPDATE item SET n = 1; SET CONSTRAINTS ALL IMMEDIATE"]:
        db.run(sql)
        states[db.one("SELECT scd_revision('item')")] = db.rows(
            "SELECT k, v, pw, valid_to FROM item_history ORDER BY scd_key")
    assert db.one("SELECT sum(length(lines)) FROM item_history_scd_changes") < 2000
    db.run("""CALL scd_correct('item_history', '{"k": 2}', '{"v": "b"}')""")
    for revision, rows in states.items():
        assert db.rows("""SELECT k, v, pw, valid_to FROM scd_at_revision(NULL::item_history, %s)
                          ORDER BY scd_key""", revision) == rows
    assert db.rows("""SELECT change_type, data ->> 'v', data -> 'is_current'
        FROM scd_changes('item', 2, 2) WHERE data -> 'k' = '2' AND change_type <> 'insert'""") == [
        ("update_preimage", "a", True), ("update_postimage", "a", False)]


def test_readers_take_the_live_table(db):
    db.run("CREATE DOMAIN word AS text NOT NULL;" + ITEM.replace("text", "word"))
    db.run("SELECT scd_track('item', exclude => '{pw}')")
    db.run("UPDATE item SET v = 'b' WHERE k = 1")
    for call in ["scd_as_of(NULL::item, '2000-01-01')",
                 "scd_as_known(NULL::item, '2000-01-01', now())"]:
        assert db.rows(f"SELECT * FROM {call} ORDER BY k") == [(1, "a", None), (2, "a", None)]
    for call in ["""scd_history(%s, '{"k": 1}')""", "scd_diff(%s, '2000-01-01')", "scd_log(%s)",
                 "scd_changes(%s, 1)", "scd_revision(%s)"]:
        query = f"SELECT * FROM {call}"
        assert db.rows(query, "item") == db.rows(query, "item_history") != []


@pytest.mark.parametrize("argument", ["exclude", "mask"])
@pytest.mark.parametrize("migration", [
    "ALTER TABLE item ADD \"API_token\" text DEFAULT 'secret'",
    "ALTER TABLE item DROP pw; ALTER TABLE item ADD pw text; UPDATE item SET pw = 'secret'",
    """ALTER TABLE item DROP pw, ADD pw bytea DEFAULT 'x';
       ALTER TABLE item ALTER pw TYPE text USING 'secret'""",
    "ALTER TABLE item RENAME pw TO word; ALTER TABLE item ADD pw text DEFAULT 'secret'",
    "ALTER TABLE item ADD copy text GENERATED ALWAYS AS (pw || '!') STORED",
    """ALTER TABLE item ADD next text; UPDATE item SET next = pw; ALTER TABLE item DROP pw;
       ALTER TABLE item RENAME next TO pw"""])
def test_secrets_hold_by_name(db, argument, migration):
    db.run(ITEM + f"SELECT scd_track('item', {argument} => '{{pw,*_token}}')")
    db.run(migration)
    db.run("UPDATE item SET v = 'b'")
    assert_sound(db)
    db.run("DROP TABLE item")
    assert "secret" not in dump(db)


@pytest.mark.parametrize("call", ["scd_track('item', %s)", "scd_track_schema('public', %s)"])
def test_no_secret_is_recorded_or_kept_by_mistake(db, call):
    db.run(ITEM)
    for argument in "exclude", "mask":
        with refused("42703", "pww"):
            db.run("SELECT " + call % f"{argument} => '{{pww}}'")
    db.run("SELECT " + call % "exclude => '{pww*}'")
    with refused("42703", "pww"):
        db.run("SELECT scd_track('item', mask => '{pww}')")
    with refused("55000", '"pw"'):
        db.run("SELECT " + call % "exclude => '{pw}'")
    db.run("SELECT scd_untrack('item')")
    with refused("55000", '"pw"'):
        db.run("SELECT scd_track('item', dimension::text, exclude => '{pw}') FROM scd_dimensions")
    db.run("""SELECT scd_track('item', dimension::text, exclude => '{pw}', mask => '{pw}')
              FROM scd_dimensions""")
    db.run("UPDATE item SET pw = 'secret2'")
    assert db.rows("SELECT FROM scd_activity()") == []
    db.run("DROP TABLE item")
    assert "secret" not in dump(db)


def test_a_mask_erases_the_past_of_a_dropped_column(db):
    db.run(ITEM + "SELECT scd_track('item'); ALTER TABLE item DROP pw")
    db.run("SELECT scd_track('item', mask => '{pw*}')")
    assert "secret" not in dump(db)


def test_a_tracked_schema_loses_no_change_of_a_table_without_a_key(db):
    db.run("CREATE TABLE old AS SELECT 1 k")
    with refused("55000", "old"):
        db.run("SELECT scd_track_schema('public')")
    db.run("""SELECT scd_track_schema('public', except_tables => '{old}', mask => '{pw*}');
        CREATE TABLE late (k int, pw text); INSERT INTO late VALUES (1, 'secret');
        CREATE TABLE made AS TABLE old; CREATE TABLE dim AS TABLE old;
        CREATE TABLE whole (k int) PARTITION BY LIST (k);
        CREATE TABLE part PARTITION OF whole DEFAULT""")
    writes = ["UPDATE late SET k = 2", "DELETE FROM made", "TRUNCATE part", "DELETE FROM dim"]
    for sql in writes:
        with refused("55000", "no key"):
            db.run(sql)
    db.run("""ALTER TABLE late ADD PRIMARY KEY (k); ALTER TABLE whole ADD PRIMARY KEY (k);
        SELECT scd_register('dim', '{k}'), scd_track('late', mask => '{}');
        SELECT scd_track_schema('public', except_tables => '{old,made}')""")
    for sql in writes:
        db.run(sql)
    assert db.rows("SELECT k, pw FROM public_history.late ORDER BY k") == [(1, None), (2, None)]
    assert db.rows("SELECT FROM pg_trigger WHERE tgname = 'scd_untracked'") == []


def test_a_tracked_schema_loses_no_change_of_a_partition(db):
    db.run("""CREATE SCHEMA other; SELECT scd_track_schema('public');
        CREATE TABLE keyless (k int) PARTITION BY LIST (k);
        CREATE TABLE other.made PARTITION OF keyless DEFAULT;
        CREATE TABLE other.joined (k int);
        ALTER TABLE keyless ATTACH PARTITION other.joined FOR VALUES IN (1);
        CREATE TABLE whole (k int PRIMARY KEY) PARTITION BY LIST (k);
        CREATE TABLE part PARTITION OF whole DEFAULT; INSERT INTO whole VALUES (1);
        ALTER TABLE whole DETACH PARTITION part; SET session_replication_role = replica""")
    for table, why in ("other.made", "no key"), ("other.joined", "no key"), ("part", "partition"):
        with refused("55000", why):
            db.run(f"DELETE FROM {table}")
    db.run("""ALTER TRIGGER scd_untracked ON part RENAME TO other;
              ALTER TABLE whole ATTACH PARTITION part DEFAULT""")
    assert db.rows("SELECT FROM pg_trigger WHERE tgname = 'other'") == []
    db.run("ALTER TABLE whole DETACH PARTITION part; SELECT scd_track_schema('public')")
    db.run("UPDATE part SET k = 2")
    assert db.rows("SELECT k FROM public_history.part ORDER BY k") == [(1,), (2,)]


@pytest.mark.parametrize("sqlstate, change", [
    ("0A000", "type0 => '{v}'"),
    ("42701", """derived => '{"v": "opened_by", "opened_by": null}'"""),
    ("42701", """derived => '{"pw": "changed_at"}'""")])
def test_scd_alter_keeps_a_history_equal_to_its_table(db, sqlstate, change):
    db.run(ITEM + "SELECT scd_track('item', mask => '{pw}')")
    with refused(sqlstate, "history"):
        db.run(f"SELECT scd_alter('item_history', {change})")


def test_secrets_stay_out_after_a_new_registration(db):
    db.run(ITEM + "SELECT scd_track('item', exclude => '{pw}'); SELECT scd_untrack('item')")
    db.run("SELECT scd_unregister('item_history')")
    db.run("SELECT scd_register('item_history', '{k}'); SELECT scd_track('item')")
    assert db.rows("SELECT k, to_jsonb(h) ? 'pw' FROM item_history h ORDER BY k") == [
        (1, False), (2, False)]


def test_a_former_history_can_lose_a_masked_column(db):
    db.run(ITEM + "SELECT scd_track('item', mask => '{pw}'); SELECT scd_untrack('item')")
    db.run("ALTER TABLE item_history DROP pw; SELECT scd_track('item')")
    db.run("UPDATE item SET pw = 'other' WHERE k = 1")
    assert db.rows("SELECT k, pw <= now() FROM item_history WHERE is_current ORDER BY k") == [
        (1, True), (2, None)]


def test_masking_erases_the_past_and_records_changes(db):
    db.run(ITEM + "SELECT scd_track('item')")
    db.run("UPDATE item SET pw = 'secret2' WHERE k = 1")
    db.run("SELECT scd_track('item', mask => '{pw}')")
    for change in ["pw = 'secret3'", "pw = 'secret3'", "v = 'b'", "pw = NULL"]:
        db.run(f"UPDATE item SET {change} WHERE k = 2")
    assert db.rows("SELECT ARRAY(SELECT jsonb_object_keys(changes)) FROM scd_activity()") == [
        ([],), (["pw"],), (["v"],), (["pw"],)]
    with refused("55000"):
        db.run("ALTER TABLE item_history DROP pw")
    with refused("22023"):
        db.run("SELECT scd_track('item', mask => '{*}')")
    assert_sound(db)
    db.run("DELETE FROM item")
    assert "secret" not in dump(db)
    db.run("INSERT INTO item VALUES (3, 'a', 'open'); SELECT scd_track('item', mask => '{}')")
    assert db.rows("SELECT pw FROM item_history WHERE is_current") == [("open",)]


def test_a_schema_tracks_its_later_tables(db, new_db, new_role):
    role = new_role()
    db.run(f"GRANT CREATE ON DATABASE {db.name} TO {role}")
    app = db.session(user=role)

    def tracked(db):
        return dict(db.rows("SELECT live_table::text, dimension::text FROM scd_dimensions "
                            "WHERE live_table IS NOT NULL"))

    app.run("""CREATE SCHEMA s CREATE TABLE old (k int PRIMARY KEY) CREATE TABLE loose (k int);
        SELECT scd_track_schema('s', 'past', except_tables => '{tmp_*}',
                                options => '{"audit": false, "index_activity": false}');
        CREATE TABLE s.tmp_1 (k int PRIMARY KEY); CREATE TABLE s.off (k int PRIMARY KEY);
        CREATE TABLE s.whole (k int PRIMARY KEY) PARTITION BY RANGE (k);
        CREATE TABLE s.part PARTITION OF s.whole DEFAULT;
        CREATE TABLE s.dim (k int); SELECT scd_register('s.dim', '{k}');
        SELECT scd_untrack('s.off'); ALTER TABLE s.off ADD v int""")
    app.run("""ALTER TABLE s.loose ALTER k SET NOT NULL; CREATE UNIQUE INDEX ON s.loose (k);
        ALTER SCHEMA s RENAME TO t; ALTER SCHEMA past RENAME TO h; ALTER TABLE t.old RENAME TO new;
        CREATE TABLE t.old (k int PRIMARY KEY); INSERT INTO t.old VALUES (1)""")
    app.run("DROP TABLE t.old; CREATE TABLE t.old (k int PRIMARY KEY, v int)")
    expected = {f"t.{name}": f"h.{name}" for name in ("old", "new", "loose", "whole")}
    assert tracked(db) == expected
    assert db.rows("SELECT k, is_current FROM h.old") == [(1, False)]
    with refused("42501"):
        db.session(user=new_role()).run("DELETE FROM scd_schemas")

    copy = new_db(extension=False)
    subprocess.run(["psql", "-Xq", "-vON_ERROR_STOP=1", copy.name], input=dump(db), text=True,
                   check=True, stdout=subprocess.DEVNULL)
    copy.run("CREATE TABLE t.later (k int PRIMARY KEY)")
    assert tracked(copy) == {**expected, "t.later": "h.later"}
    assert_sound(copy)
    copy.run("DROP SCHEMA t CASCADE")
    assert copy.rows("TABLE scd_schemas") == []

    app.run("SELECT scd_untrack_schema('t'); CREATE TABLE t.later (k int PRIMARY KEY)")
    assert tracked(db) == {}


@pytest.mark.parametrize("derived", ["{}", '{"n": "version", "was": {"previous": "v"}}'])
def test_retention_drops_versions_and_their_copies(db, derived):
    db.run("""CREATE TABLE d (k int, v text); SELECT scd_register('d', '{k}', derived => %s);
        SELECT scd_alter('d', keep_versions => '1 year')""", derived)
    for value, age in [("ancient", 30), ("old", 20), ("new", 1)]:
        db.run("CALL scd_merge('d', query => %s, as_of => now() - %s * interval '1 month')",
               f"SELECT k, '{value}' AS v FROM generate_series(1, 2500) k", age)
    db.run("CALL scd_maintain()")
    assert db.rows("SELECT v, count(*) FROM d GROUP BY 1 ORDER BY 1") == [
        ("new", 2500), ("old", 2500)]
    assert "ancient" not in dump(db)
    assert db.one("SELECT min(v) FROM scd_as_of(NULL::d, now() - interval '11 months')") == "old"
    if derived == "{}":
        assert db.one("SELECT count(*) FROM scd_at_revision(NULL::d, 2)") == 2500
    for call in ["scd_as_of(NULL::d, now() - interval '13 months')", "scd_diff('d', '2000-01-01')"]:
        with refused("22000", "keeps no versions"):
            db.run(f"SELECT FROM {call}")
    assert_sound(db)


def test_retention_runs_beside_writers(db, tmp_path):
    db.run("""CREATE TABLE t (k int PRIMARY KEY, n int);
        INSERT INTO t SELECT generate_series(1, 5000), 0; SELECT scd_track('t')""")
    for year in (2001, 2002, 2003):
        db.run(f"SET LOCAL scd.effective_time = '{year}-01-01'; UPDATE t SET n = n + 1")
    db.run("SELECT scd_alter('t_history', keep_versions => '1 year')")
    script = tmp_path / "write.sql"
    script.write_text("\\set k random(1, 5000)\nUPDATE t SET n = n + 1 WHERE k = :k;")
    first = db.one("SELECT pg_current_xact_id()::text::bigint")
    with subprocess.Popen(["pgbench", "-n", "-c2", "-R200", "-t300", "--random-seed=1",
                           "-f", script, db.name], stdout=subprocess.DEVNULL) as writers:
        db.run("SET lock_timeout = '60s'")
        db.run("CALL scd_maintain()")
    assert writers.returncode == 0
    assert db.one("SELECT pg_current_xact_id()::text::bigint") - first > 600 + 5
    assert db.rows("SELECT count(*), min(n) FROM t_history") == [(5600, 3)]
    assert db.rows("SELECT change, count(*) FROM scd_activity() GROUP BY 1") == [("changed", 600)]
    assert_sound(db)


@pytest.mark.parametrize("loss, lost", [
    ("DROP b", "b"), ("DROP b; ALTER TABLE t ADD b text", "b_old"),
    ("ALTER b TYPE int USING b * 2", "b_old")])
def test_the_loss_of_a_column_is_nobodys_activity(db, loss, lost):
    db.run("""CREATE TABLE t (k int PRIMARY KEY, a int, b int);
        INSERT INTO t VALUES (1, 1, 1), (2, 1, 1); SELECT scd_track('t')""")
    for statement in ["UPDATE t SET b = NULL WHERE k = 1", f"ALTER TABLE t {loss}",
                      "UPDATE t SET a = 2 WHERE k = 2"]:
        db.run(statement)
    assert [set(changes) for changes, in db.rows("SELECT changes FROM scd_activity()")] == [
        {lost}, {"a"}]


def test_a_timeout_in_the_trial_of_a_using_is_no_conversion(db):
    db.run("""CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1);
        SELECT scd_track('t')""")
    db.run("UPDATE t SET v = 2")
    db.run("""CREATE FUNCTION times_out(v int) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN IF v = 1 THEN RAISE lock_not_available; END IF; RETURN v; END $$""")
    with refused("55P03"):
        db.run("ALTER TABLE t ALTER v TYPE bigint USING times_out(v)")
    assert db.rows("SELECT v FROM t_history ORDER BY valid_from") == [(1,), (2,)]
