"""Times as drivers bind them, for each kind of routine that takes one."""

from datetime import date, datetime, timezone

import psycopg
import pytest
from psycopg import pq

READS = ["SELECT v FROM scd_as_of(NULL::d, {})",
         "SELECT v FROM scd_as_of(at => {}, dimension => NULL::d)",
         "SELECT v FROM d_as_of({})",
         "SELECT v FROM d WHERE scd_valid_at(valid_from, valid_to, {})",
         "SELECT changes #>> '{{v,new}}' FROM scd_diff('d', '2024-01-01', {})"]
MARCH = datetime(2024, 3, 1, tzinfo=timezone.utc)
EVE = datetime(2024, 2, 29, 23, 59, tzinfo=timezone.utc)


@pytest.fixture
def berlin(db):
    db.run("""CREATE TABLE d (k int, v text);
              SELECT scd_register('d', '{k}'), scd_create_views('d');
              CALL scd_merge('d', query => $$SELECT 1 k, 'feb' v$$, as_of => '2024-02-01');
              SET timezone = 'Europe/Berlin'""")
    psycopg.Cursor(db.conn).execute(
        "CALL scd_merge('d', query => $$SELECT 1 k, 'mar' v$$, as_of => %b)", [MARCH.date()])
    return db


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_typed_parameters(berlin, placeholder):
    for read in READS:
        for value, expected in [(date(2024, 3, 1), "mar"), (date(2024, 2, 29), "feb"),
                                (MARCH.replace(tzinfo=None), "mar"), (MARCH, "mar"), (EVE, "feb")]:
            cursor = psycopg.Cursor(berlin.conn).execute(read.format(placeholder), [value])
            assert cursor.fetchall() == [(expected,)], (read, value)


def test_untyped_parameters(berlin):
    def binary(at):
        seconds = (at - datetime(2000, 1, 1, tzinfo=timezone.utc)).total_seconds()
        return (int(seconds) * 10**6).to_bytes(8, "big"), pq.Format.BINARY

    for read in READS:
        for (value, form), expected in [((b"2024-03-01", pq.Format.TEXT), b"mar"),
                                        ((b"2024-03-01 00:30", pq.Format.TEXT), b"feb"),
                                        (binary(MARCH), b"mar"), (binary(EVE), b"feb")]:
            sql = read.format("$1").encode()
            result = berlin.conn.pgconn.exec_params(sql, [value], [0], [form])
            assert result.get_value(0, 0) == expected, (read, value)


def test_the_present_is_read_in_parallel(berlin):
    berlin.run("""SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
                  SET min_parallel_table_scan_size = 0; SET enable_indexscan = off;
                  SET enable_bitmapscan = off; SET parallel_leader_participation = off""")
    for read in ("SELECT v FROM d_current", READS[3].format("'2024-03-01'")):
        assert "Parallel Seq Scan" in str(berlin.rows(f"EXPLAIN {read}"))
        assert berlin.rows(read) == [("mar",)]
