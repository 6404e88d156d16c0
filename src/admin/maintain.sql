-- Routine upkeep of all of a role's dimensions.
--
-- Applications write their tables in any order, so upkeep must not wait for one dimension while it holds
-- another. It commits after each. Where it may not, it passes over those that are busy.

-- New writers queue behind a prune that waits for earlier ones, so that wait is short. The wait for loads holds up no writer.
CREATE FUNCTION scd_internal.apply_retention_unless_busy(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience text := current_setting('lock_timeout');
    holds_dimension boolean := EXISTS (
        SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'object' AND classid = 'pg_class'::regclass);
BEGIN
    PERFORM scd_internal.queue(relation) WHERE NOT holds_dimension;
    PERFORM set_config('lock_timeout', CASE WHEN holds_dimension THEN '1ms' WHEN patience = '0' THEN '2s' ELSE patience END, true);
    PERFORM scd_internal.as_owner(relation, format('SELECT scd_internal.apply_retention(%L, lazily => false)', relation));
    PERFORM set_config('lock_timeout', patience, true);
EXCEPTION WHEN lock_not_available THEN
    RAISE WARNING 'skipping the retention of %, which another transaction is using', relation
        USING HINT = 'Call scd_maintain again later, outside a transaction block.';
END
$$;
COMMENT ON FUNCTION scd_internal.apply_retention_unless_busy IS 'applies retention as the owner, for a superuser''s sake; warns if it would wait long';

CREATE FUNCTION scd_internal.maintain(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    SELECT * INTO d FROM scd_internal.dimensions WHERE dimension = relation;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM scd_internal.migrate(relation) WHERE d.format <> scd_internal.stored_format();
    PERFORM scd_internal.follow_rights(relation);
    d := scd_internal.registered(relation);
    IF EXISTS (SELECT FROM scd_internal.damaged_side_tables(d)) THEN
        RAISE WARNING 'skipping %, whose side tables are damaged', relation USING HINT = 'scd_check says what to mend.';
    ELSE
        PERFORM scd_internal.apply_retention_unless_busy(relation) WHERE coalesce(d.keep_audit, d.keep_marks) IS NOT NULL;
        PERFORM scd_internal.save_setups(ARRAY[relation]);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.maintain IS 'the part of scd_maintain for one dimension, unless that has gone meanwhile';

-- Not pinned, because it commits.
CREATE PROCEDURE scd_maintain()
LANGUAGE plpgsql AS $$
DECLARE
    relation pg_catalog.regclass;
    link scd_internal.links;
BEGIN
    FOR relation IN SELECT dimension FROM scd_internal.dimensions JOIN pg_catalog.pg_class ON oid OPERATOR(pg_catalog.=) dimension
                    WHERE pg_catalog.pg_has_role(relowner, 'USAGE') ORDER BY dimension
    LOOP
        PERFORM scd_internal.maintain(relation);
        CALL scd_internal.commit_if_allowed();
    END LOOP;
    -- A link of an earlier release has no index.
    FOR link IN SELECT l.* FROM scd_internal.links l JOIN pg_catalog.pg_class ON oid OPERATOR(pg_catalog.=) fact
                WHERE pg_catalog.pg_has_role(relowner, 'USAGE') AND scd_internal.is_registered(l.dimension) ORDER BY fact, key_column
    LOOP
        PERFORM scd_internal.index_link(link);
        CALL scd_internal.commit_if_allowed();
    END LOOP;
    PERFORM scd_internal.secure_fact_rejects(fact), scd_internal.follow_rights(fact)
    FROM scd_internal.fact_rejects JOIN pg_catalog.pg_class ON oid OPERATOR(pg_catalog.=) fact WHERE pg_catalog.pg_has_role(relowner, 'USAGE');
END
$$;
COMMENT ON PROCEDURE scd_maintain IS 'brings every dimension that the caller owns to the current format, and applies its retention';
