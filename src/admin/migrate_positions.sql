-- Release 1.1 stored an event's position as it did any tiebreak, so only the log can tell which they are.
-- A mark has one if it has a bigint, or a detail that begins with a tiebreak of bytes.
CREATE FUNCTION scd_internal.migrate_positions(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF ARRAY[d.state_table, d.marks_table, d.log_table] <@ scd_internal.verified_side_tables(d)
       AND NOT EXISTS (SELECT FROM scd_internal.damaged_side_tables(d)) THEN
        PERFORM scd_internal.as_owner(d.dimension, format($insert$
            INSERT INTO %1$s (name, at)
            SELECT 'positions', max(at) FROM %2$s
            WHERE (tiebreak IS NOT NULL OR (substr(detail, 1, 1), substr(detail, 6, 1)) = ('T', 'b'))
              AND (SELECT bool_or(details -> 'arguments' ? 'envelope') AND NOT bool_or(details -> 'arguments' ? 'tiebreak') FROM %3$s)
              AND NOT EXISTS (SELECT FROM %1$s WHERE name = 'positions')
            HAVING count(*) > 0$insert$, d.state_table, d.marks_table, d.log_table));
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.migrate_positions IS 'notes up to which time the tiebreaks in marks are positions of change events';
