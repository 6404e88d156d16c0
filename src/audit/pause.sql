-- Recording the changes that no trigger sees; see pause.c.

CREATE FUNCTION scd_internal.store_image(dimension regclass, arguments jsonb) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_store_image';
COMMENT ON FUNCTION scd_internal.store_image IS 'stores all rows, marks and state as a revision of its own, and returns that';

CREATE FUNCTION scd_internal.record_difference(dimension regclass, image bigint, same_locator boolean, operation text, arguments jsonb)
RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_record_difference';
COMMENT ON FUNCTION scd_internal.record_difference IS 'makes a revision of what has changed since an image, and says whether all its rows are gone';

CREATE FUNCTION scd_internal.slots(d scd_internal.dimensions, columns text[]) RETURNS integer[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT array_position(d.audit_columns, name) - 1 FROM unnest(columns) name WHERE name IS NOT NULL)
$$;
COMMENT ON FUNCTION scd_internal.slots IS 'where these columns lie in a stored image, from 0';

CREATE FUNCTION scd_internal.drop_unsearchable_changes(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cause CONSTANT text := 'an erasure could not search the changes from before its key was redefined';
    d scd_internal.dimensions := scd_internal.registered(relation);
    entry record;
    last bigint;
    last_at timestamptz;
BEGIN
    PERFORM scd_internal.stop_capture(relation, cause) WHERE d.audit_pause ? 'rekeyed';
    FOR entry IN EXECUTE format($sql$SELECT revision, changed_at, operation, details -> 'arguments' AS arguments FROM %s
                                     WHERE revision > $1 AND operation IN ('ALTER', 'REGISTER', 'RESTORE') AND deleted + updated > 0
                                     ORDER BY revision$sql$, d.log_table) USING d.audit_from
    LOOP
        -- A restore from before then changes the keys back.
        IF entry.arguments ?| '{rekeyed,former_locator}' OR entry.operation = 'RESTORE' AND (entry.arguments ->> 'revision')::bigint < last THEN
            last := entry.revision;
            last_at := entry.changed_at;
        END IF;
    END LOOP;
    UPDATE scd_internal.dimensions SET audit_from = last, audit_from_at = last_at, audit_from_reason = cause
    WHERE dimension = relation AND audit_from < last;
END
$$;
COMMENT ON FUNCTION scd_internal.drop_unsearchable_changes IS 'moves the horizon past the changes that know a key by another value';
