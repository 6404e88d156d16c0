"""Keys are compared by their column's collation, and values by their bytes."""

import pytest


def test_a_caseless_collation_joins_only_the_spellings_of_keys(db):
    if not db.one("SELECT EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i' "
                  "AND collname = 'und-x-icu')"):
        pytest.skip("this PostgreSQL has no ICU")
    db.run("""
        CREATE COLLATION caseless (
            provider = icu, locale = '@colStrength=secondary', deterministic = false);
        CREATE TABLE d (k text COLLATE caseless, v text COLLATE caseless);
        SELECT scd_register('d', '{k}', guard => 'trigger');
        CREATE TABLE first AS VALUES ('one', 'a'), ('two', 'a');
        CREATE TABLE second AS VALUES ('ONE', 'A'), ('TWO', 'b')""")

    def load(source):
        return db.rows(f"""
            SELECT inserted, closed, updated
            FROM scd_apply('d', mode => 'snapshot', query => 'SELECT * FROM {source} s(k, v)')""")

    assert load("first") == [(2, 0, 0)]
    assert load("second") == [(2, 2, 0)]
    assert db.rows("SELECT k, v FROM d ORDER BY k, valid_from") == [
        ("one", "a"), ("one", "A"), ("two", "a"), ("two", "b")]
