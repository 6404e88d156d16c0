-- The audit horizon: the oldest revision that can be rebuilt. It moves whenever rows
-- could have changed, or could read differently, without the audit knowing.

CREATE FUNCTION scd_internal.next_revision(d scd_internal.dimensions) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT nextval(pg_get_serial_sequence(d.log_table::text, 'revision'))
$$;
COMMENT ON FUNCTION scd_internal.next_revision IS 'draws a revision number; NULL if the log was dropped';

CREATE FUNCTION scd_internal.last_revision_drawn(d scd_internal.dimensions) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_sequence_last_value(pg_get_serial_sequence(oid::regclass::text, attname))
    FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE oid = d.log_table AND attname = 'revision'
$$;
COMMENT ON FUNCTION scd_internal.last_revision_drawn IS 'the newest revision number; NULL if none was drawn, or the log was dropped';

CREATE FUNCTION scd_internal.move_horizon(relation regclass, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE scd_internal.dimensions d
    SET audit_from = scd_internal.next_revision(d), audit_from_at = clock_timestamp(), audit_from_reason = reason
    WHERE dimension = relation AND audit_from IS NOT NULL AND audit_paused_at IS NULL;
    IF FOUND THEN
        RAISE WARNING 'the audit of % starts anew because %', relation, reason
            USING DETAIL = 'No earlier revision can be read or restored.';
    ELSE
        PERFORM scd_internal.stop_capture(relation, reason);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.move_horizon IS 'makes the present state the oldest that can be rebuilt';

CREATE FUNCTION scd_internal.stop_capture(relation regclass, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE scd_internal.dimensions SET audit_from = NULL, audit_from_at = NULL, audit_from_reason = reason,
        audit_pause = NULL, audit_paused_at = NULL
    WHERE dimension = relation AND audit_from IS NOT NULL;
    IF FOUND THEN
        RAISE WARNING 'the audit of % ends because %', relation, reason
            USING DETAIL = 'No earlier revision can be read or restored.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.stop_capture IS 'records that changes may go unseen from now on';
