-- What a tracked table carries, and whether it agrees with its history. admin/tracking.sql sets it up.

CREATE FUNCTION scd_internal.track_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_track_row';
COMMENT ON FUNCTION scd_internal.track_row IS 'notes the keys of a written row, which the commit records';

CREATE FUNCTION scd_internal.track_end() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_track_end';
COMMENT ON FUNCTION scd_internal.track_end IS 'records a statement at once, if its time was chosen';

CREATE FUNCTION scd_internal.track_truncate() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_track_truncate';
COMMENT ON FUNCTION scd_internal.track_truncate IS 'notes the keys that TRUNCATE removes';

CREATE FUNCTION scd_internal.record_pending() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_sql_record_pending';
COMMENT ON FUNCTION scd_internal.record_pending IS 'records now what the transaction has written to tracked tables';

CREATE FUNCTION scd_internal.return_to(at timestamptz) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_return_to';
COMMENT ON FUNCTION scd_internal.return_to IS 'until NULL is given, each row that is written counts as the one that had its key at that time';

CREATE FUNCTION scd_internal.catch_up(history regclass, new_columns text[], start timestamptz) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_catch_up';
COMMENT ON FUNCTION scd_internal.catch_up IS 'makes the open versions equal the live rows; new columns are filled in place, and only an empty history takes a start';

CREATE FUNCTION scd_internal.live_differences(history regclass)
RETURNS TABLE (business_key text[], has_row boolean, has_version boolean, columns text[])
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_live_differences';
COMMENT ON FUNCTION scd_internal.live_differences IS 'where a live row and its open version disagree; in the columns of the key, if one lacks the other';

CREATE FUNCTION scd_internal.tracking_triggers(live regclass)
RETURNS TABLE (relation regclass, name name, enabled "char", is_inherited boolean, definition text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT member, kind.name, tgenabled, member <> live AND level = 'ROW',
           format('CREATE OR REPLACE TRIGGER %I %s ON %s FOR EACH %s EXECUTE FUNCTION %s()', kind.name, timing, member, level, function)
    FROM scd_internal.partition_tree(live)
    CROSS JOIN (VALUES ('0_scd_track'::name, 'AFTER INSERT OR UPDATE OR DELETE', 'ROW', 'scd_internal.track_row'::regproc),
                       ('~scd_track_end', 'AFTER INSERT OR UPDATE OR DELETE', 'STATEMENT', 'scd_internal.track_end'),
                       ('~scd_track_truncate', 'BEFORE TRUNCATE', 'STATEMENT', 'scd_internal.track_truncate')
    ) kind(name, timing, level, function)
    LEFT JOIN pg_trigger ON (tgrelid, tgname, tgfoid) = (member, kind.name, function)
$$;
COMMENT ON FUNCTION scd_internal.tracking_triggers IS 'the triggers that a tracked table and its partitions should have; enabled is NULL for a missing one';

CREATE FUNCTION scd_internal.is_recording(live regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgfoid) = (live, 'scd_internal.track_row'::regproc))
$$;
COMMENT ON FUNCTION scd_internal.is_recording IS 'whether a table has its row trigger, which a restore makes last and pg_restore --clean drops first';

CREATE FUNCTION scd_internal.unique_keys(relation regclass) RETURNS TABLE (columns text[], is_primary boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(name ORDER BY n), indisprimary
    FROM pg_index, unnest(indkey[:indnkeyatts - 1]) WITH ORDINALITY part(number, n)
    LEFT JOIN scd_internal.columns(relation) USING (number)
    WHERE indrelid = relation AND indisunique AND indisvalid AND indpred IS NULL
    GROUP BY indexrelid, indisprimary HAVING bool_and(not_null IS TRUE)
$$;
COMMENT ON FUNCTION scd_internal.unique_keys IS 'the lists of NOT NULL columns that a unique index covers';

CREATE FUNCTION scd_internal.tracking_problems(d scd_internal.dimensions)
RETURNS TABLE (severity text, problem text, business_key text, detail text, hint text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mend text := format('Repeat scd_track for %s, which mends this.', d.live_table);
BEGIN
    IF d.live_table IS NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT 'warning', 'trigger_disabled', NULL,
           format('Trigger "%s" on %s is %s.', name, relation,
                  CASE WHEN enabled IS NULL THEN 'missing' WHEN enabled = 'O' THEN 'not enabled ALWAYS' ELSE 'disabled' END) COLLATE "default", mend
    FROM scd_internal.tracking_triggers(d.live_table) WHERE enabled IS DISTINCT FROM 'A';
    RETURN QUERY
    SELECT 'warning', 'missing_index', NULL,
           format('%s has no unique index on NOT NULL columns (%s).', d.live_table, scd_internal.quoted(d.business_key)),
           'Add it again. Without one, each deletion reads the whole table.'
    WHERE NOT EXISTS (SELECT FROM scd_internal.unique_keys(d.live_table) WHERE columns <@ d.business_key AND columns @> d.business_key);
    BEGIN
        RETURN QUERY
        SELECT 'error', 'live_mismatch', array_to_string(p.business_key, ', '),
               CASE WHEN NOT has_version THEN 'The live row has no open version.' WHEN NOT has_row THEN 'The open version has no live row.'
                    ELSE format('The live row and its open version differ in %s.', scd_internal.quoted(columns)) END, mend
        FROM scd_internal.live_differences(d.dimension) p;
    EXCEPTION
        WHEN insufficient_privilege THEN
            RETURN QUERY VALUES ('warning', 'missing_privilege', NULL,
                format('The live rows were not compared, because role %I cannot read all of them.', current_user) COLLATE "default",
                'Run scd_check as a role that can read both tables in full.');
        WHEN object_not_in_prerequisite_state OR integrity_constraint_violation THEN
            RETURN QUERY VALUES ('error', 'live_mismatch', NULL, format('The live rows cannot be compared: %s.', SQLERRM), mend);
    END;
END
$$;
COMMENT ON FUNCTION scd_internal.tracking_problems IS 'what is amiss with the live table of a history, if the dimension is one';

CREATE FUNCTION scd_internal.former_columns(d scd_internal.dimensions, present text) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT name FROM scd_internal.columns(d.dimension), substring(name FROM '^(.*)_old[0-9]*$') stem
    WHERE name = ANY (d.type1 || d.type1_all || d.type2) AND name <> ALL (d.live_columns || d.live_masked) AND starts_with(present, stem)
      AND (stem = present OR octet_length(left(present, length(stem) + 1)) > current_setting('max_identifier_length')::integer - 9)
    ORDER BY number
$$;
COMMENT ON FUNCTION scd_internal.former_columns IS 'the columns of a history in which set_aside has put the past of a name';
