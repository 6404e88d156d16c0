-- scd_check: what is wrong with the rows of a dimension, and with the objects around them.

CREATE FUNCTION scd_internal.object_problems(d scd_internal.dimensions)
RETURNS TABLE (severity text, problem text, detail text, hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT *, 'Repeat the call of scd_register, which repairs this.' FROM (
        SELECT 'error', 'missing_table', format('The %s table was dropped or altered, or has another owner.', kind)
        FROM scd_internal.damaged_side_tables(d) kind
        UNION ALL
        SELECT 'warning', problem, format('There is no %s.', object) FROM scd_internal.missing_objects(d)
        UNION ALL
        SELECT 'warning', 'missing_guard', format('The trigger that guards %s against overlaps does not fire.', relation)
        FROM scd_internal.expected_triggers(d) WHERE d.guard = 'trigger' AND name = '0_scd_row' AND state IN ('missing', 'disabled')
        UNION ALL
        SELECT 'warning', 'trigger_disabled',
               format('Trigger "%s" on %s is %s.', name, relation, CASE state WHEN 'origin' THEN 'not enabled ALWAYS' ELSE state END)
        FROM scd_internal.expected_triggers(d) WHERE state <> 'always'
    ) repairable
    UNION ALL
    SELECT 'warning', 'blocks_versions', format('The %s.', message), hint FROM scd_internal.version_blockers(d)
    UNION ALL
    SELECT 'warning', 'detach_pending', message, hint FROM scd_internal.pending_detaches(d.dimension)
    UNION ALL
    SELECT 'warning', 'exposed_side_table',
           format('%s can read more through %s than through the table served.', grantee, string_agg(DISTINCT relation::text, ', ')),
           'Run CALL scd_maintain().'
    FROM unnest(scd_internal.side_tables(d) || d.dimension || d.partitions) relation, scd_internal.judged_grants(relation)
    WHERE is_excess GROUP BY grantee
    UNION ALL
    SELECT 'warning', 'no_replica_identity',
           format('%s is published without a replica identity, so its rows cannot be updated.', member),
           format('Add a primary key, or run ALTER TABLE %s REPLICA IDENTITY FULL.', member)
    FROM scd_internal.members(d.dimension) member JOIN pg_class ON pg_class.oid = member
    WHERE relkind = 'r' AND relreplident <> 'f' AND pg_get_replica_identity_index(member) IS NULL
      AND EXISTS (SELECT FROM pg_publication, pg_get_publication_tables(pubname::text) published
                  WHERE (pubupdate OR pubdelete)
                    AND published.relid IN (SELECT member UNION SELECT pg_partition_ancestors(member)))
$$;
COMMENT ON FUNCTION scd_internal.object_problems IS 'the side tables, indexes, constraints and triggers that a dimension lacks';

CREATE FUNCTION scd_internal.privilege_problems(d scd_internal.dimensions) RETURNS TABLE (detail text, hint text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('Role %I lacks %s on %s, which loads can need.', current_user, string_agg(privilege, ', '), d.dimension),
           format('Run GRANT %s ON %s TO %I.', string_agg(privilege, ', '), d.dimension, current_user)
    FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
    WHERE NOT has_table_privilege(d.dimension, privilege) HAVING count(*) > 0
    UNION ALL
    SELECT format('Row security on %s applies to role %I, so its loads are refused.', d.dimension, current_user),
           'Load as a role that bypasses row security.'
    WHERE row_security_active(d.dimension)
$$;
COMMENT ON FUNCTION scd_internal.privilege_problems IS 'what would keep the caller from loading a dimension';

CREATE FUNCTION scd_internal.link_problems(relation regclass)
RETURNS TABLE (severity text, problem text, business_key text, detail text, hint text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link scd_internal.links;
    has_history boolean := EXISTS (SELECT FROM scd_internal.dimensions WHERE dimension = relation AND scd_type = 2);
    keys text[];
    c record;
    stale bigint;
    orphans bigint;
BEGIN
    FOR link IN SELECT * FROM scd_internal.links WHERE fact = relation ORDER BY key_column LOOP
        PERFORM scd_internal.require_all_rows(relation), scd_internal.require_all_rows(link.dimension);
        keys := scd_internal.fact_keys_sql(link);
        c := scd_internal.correction_sql(link, 'd', has_history, keys);
        EXECUTE format('SELECT count(*) FILTER (WHERE %s), count(*) FILTER (WHERE ROW(%s) IS NOT NULL AND (f.%I IS NULL OR f.%3$I = %L)) FROM %s f%s',
                       CASE WHEN has_history THEN 'false' ELSE c.wrong_sql END, array_to_string(keys, ', '), link.key_column, link.missing_key,
                       relation, c.join_sql) INTO stale, orphans;
        RETURN QUERY SELECT 'error', 'stale_link', NULL, format('Rows in which the link of column "%s" is wrong: %s.', link.key_column, stale),
                            'Call scd_restate.' WHERE stale > 0;
        RETURN QUERY SELECT 'warning', 'orphan', NULL, format('Rows for which column "%s" has no version of %s: %s.', link.key_column, link.dimension, orphans),
                            'Load their keys into the dimension.' WHERE orphans > 0;
    END LOOP;
    IF FOUND AND has_history THEN
        RETURN QUERY SELECT 'error', 'stale_link', NULL, format('Versions that do not follow their links: %s.', n), 'Call scd_restate.'
        FROM scd_internal.follow(relation, dry_run => true) n WHERE n > 0;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.link_problems IS 'the rows of a linked table that point at the wrong version, or at none';

CREATE FUNCTION scd_internal.stored_problems(d scd_internal.dimensions)
RETURNS TABLE (severity text, problem text, business_key text, detail text, hint text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.severity, p.problem, p.business_key, p.detail, p.hint FROM scd_internal.row_problems(d, d.dimension, errors_only => false) p
    UNION ALL SELECT 'error', 'derived_mismatch', * FROM scd_internal.derived_problems(d)
    UNION ALL SELECT p.severity, p.problem, NULL, p.detail, p.hint FROM scd_internal.audit_problems(d) p
$$;
COMMENT ON FUNCTION scd_internal.stored_problems IS 'what is wrong with the rows and the audit of a dimension, or of a shard';

CREATE FUNCTION scd_internal.shard_problems(relation regclass)
RETURNS TABLE (severity text, problem text, business_key text, detail text, hint text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT p.* FROM scd_internal.read_shards(relation, 'SELECT to_jsonb(p) FROM scd_internal.stored_problems(scd_internal.registered($1)) p',
                                                          scd_internal.shard_settings(), 0),
                                 jsonb_to_record(answer) p(severity text, problem text, business_key text, detail text, hint text);
EXCEPTION WHEN feature_not_supported OR object_not_in_prerequisite_state OR serialization_failure OR connection_exception THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN QUERY VALUES ('error', 'shards_unchecked', NULL, format('The shards were not checked: %s.', SQLERRM), hint);
END
$$;
COMMENT ON FUNCTION scd_internal.shard_problems IS 'the problems of each shard, or why they cannot be asked';

-- Volatile, so that it reads the configuration as it is after the wait for its lock.
CREATE FUNCTION scd_check(dimension regclass)
RETURNS TABLE (severity text, problem text, business_key text, detail text, hint text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    -- A migration locks the live table, and then its history.
    PERFORM scd_internal.held(live_table) FROM scd_internal.dimensions stored WHERE stored.dimension = scd_check.dimension;
    PERFORM scd_internal.held(dimension);
    IF NOT scd_internal.is_registered(dimension) AND scd_internal.linked_columns(dimension) <> '{}' THEN
        RETURN QUERY SELECT * FROM scd_internal.link_problems(dimension);
        RETURN;
    END IF;
    d := scd_internal.registered(dimension);
    RETURN QUERY SELECT p.severity, p.problem, NULL, p.detail, p.hint FROM scd_internal.object_problems(d) p;
    RETURN QUERY SELECT 'warning', 'missing_privilege', NULL, p.detail, p.hint FROM scd_internal.privilege_problems(d) p;
    IF row_security_active(dimension) OR EXISTS (
        SELECT FROM unnest(scd_internal.structural_columns(d)) name WHERE NOT has_column_privilege(dimension, name, 'SELECT'))
    THEN
        RETURN QUERY SELECT 'warning', 'missing_privilege', NULL,
            format('The rows were not checked, because role %I cannot read all of them.', current_user) COLLATE "default",
            'Run scd_check as the owner of the table.';
    ELSIF scd_internal.is_sharded(dimension) THEN
        RETURN QUERY SELECT * FROM scd_internal.shard_problems(dimension);
    ELSE
        RETURN QUERY SELECT * FROM scd_internal.stored_problems(d);
        RETURN QUERY SELECT * FROM scd_internal.tracking_problems(d);
        RETURN QUERY SELECT * FROM scd_internal.link_problems(dimension);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_check IS 'the problems of a dimension or a linked table; a sound one has no row of severity ''error''';
