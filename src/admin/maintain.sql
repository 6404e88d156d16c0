-- Routine upkeep of all of a role's dimensions.
--
-- Applications write their tables in any order, so upkeep must not wait for one dimension while it holds
-- another. It commits after each. Where it may not, it passes over those that are busy.

-- New writers queue behind a prune that waits for earlier ones, so that wait is short. The wait for loads holds up no writer.
CREATE FUNCTION scd_internal.run_unless_busy(relation regclass, call text, longest text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience text := current_setting('lock_timeout');
    -- Its queue or writer lock; see storage/locks.c.
    holds_dimension boolean := EXISTS (
        SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'object' AND classid = 'pg_class'::regclass AND objsubid IN (1, 2));
BEGIN
    PERFORM scd_internal.queue(relation) WHERE NOT holds_dimension;
    PERFORM set_config('lock_timeout', CASE WHEN holds_dimension THEN '1ms' WHEN patience = '0' THEN longest ELSE patience END, true);
    PERFORM scd_internal.as_owner(relation, 'SELECT ' || call);
    PERFORM set_config('lock_timeout', patience, true);
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RAISE WARNING 'skipping the retention of %, which another transaction is using', relation
        USING HINT = 'Call scd_maintain again later, outside a transaction block.';
    RETURN false;
END
$$;
COMMENT ON FUNCTION scd_internal.run_unless_busy IS 'runs a step of retention as the owner, for a superuser''s sake; warns and returns false if it would wait long';

-- Each look at the audit waits for the revisions that were drawn before it. So a batch, for which
-- writers wait, is left with the few that came after. Not pinned, because it commits.
CREATE PROCEDURE scd_internal.expire_versions(d scd_internal.dimensions)
LANGUAGE plpgsql AS $$
DECLARE
    longest pg_catalog.text := '500ms';
    batch record;
    checked bigint;
    drawn bigint;
BEGIN
    IF NOT scd_internal.run_unless_busy(d.dimension, pg_catalog.format('scd_internal.set_version_limit(%s)', d.dimension::pg_catalog.oid), longest) THEN
        RETURN;
    END IF;
    CALL scd_internal.commit_if_allowed();
    FOR batch IN SELECT * FROM pg_catalog.jsonb_to_recordset(scd_internal.expired_batches(d.dimension))
                               AS b(leaf pg_catalog.oid, first pg_catalog.text, last pg_catalog.text)
    LOOP
        FOR pass IN 1..CASE WHEN checked IS NULL THEN 2 ELSE 1 END LOOP
            drawn := coalesce(scd_internal.last_revision_drawn(d), 0);
            IF NOT scd_internal.run_unless_busy(d.dimension,
                pg_catalog.format('scd_internal.expire_audit(%s, %L)', d.dimension::pg_catalog.oid, checked), longest)
            THEN
                RETURN;
            END IF;
            checked := drawn;
            CALL scd_internal.commit_if_allowed();
        END LOOP;
        EXIT WHEN NOT scd_internal.run_unless_busy(d.dimension, pg_catalog.format('scd_internal.expire_pages(%s, %s, %L, %L, %s)',
            d.dimension::pg_catalog.oid, batch.leaf, batch.first, batch.last, checked), longest);
        CALL scd_internal.commit_if_allowed();
    END LOOP;
    PERFORM scd_internal.run_unless_busy(d.dimension, pg_catalog.format('scd_internal.expire_handovers(%s)', d.dimension::pg_catalog.oid), longest);
END
$$;
COMMENT ON PROCEDURE scd_internal.expire_versions IS 'applies keep_versions, and commits after each batch';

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
        PERFORM scd_internal.queue(relation), scd_internal.follow_splits(relation) FROM scd_internal.citus_table(relation) WHERE bounds <> d.shard_bounds;
        PERFORM scd_internal.run_unless_busy(relation, format('scd_internal.apply_retention(%L, lazily => false)', relation), '2s')
        WHERE coalesce(d.keep_audit, d.keep_marks) IS NOT NULL;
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
    d scd_internal.dimensions;
    link scd_internal.links;
BEGIN
    FOR relation IN SELECT dimension FROM scd_internal.dimensions JOIN pg_catalog.pg_class ON oid OPERATOR(pg_catalog.=) dimension
                    WHERE pg_catalog.pg_has_role(relowner, 'USAGE') ORDER BY dimension
    LOOP
        PERFORM scd_internal.maintain(relation);
        CALL scd_internal.commit_if_allowed();
        SELECT * INTO d FROM scd_internal.dimensions WHERE dimension OPERATOR(pg_catalog.=) relation AND keep_versions IS NOT NULL;
        CONTINUE WHEN NOT FOUND;
        IF NOT EXISTS (SELECT FROM scd_internal.damaged_side_tables(d)) THEN
            CALL scd_internal.expire_versions(d);
        END IF;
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
