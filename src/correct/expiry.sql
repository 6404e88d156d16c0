-- keep_versions: dropping old versions for good. admin/maintain.sql runs these steps, each in a transaction of its own.
--
-- No revision records the deletions, or they would free nothing. So the limit is set first, which
-- refuses reads and loads from before it. Then the audit is cut after the last revision that
-- mentions an expired version. Only then do the versions go, a few pages at a time.

CREATE FUNCTION scd_internal.set_version_limit(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    before timestamptz := CASE WHEN d.keep_versions IS NOT NULL THEN least(clock_timestamp() - d.keep_versions, scd_internal.pending_rewind(d)) END;
BEGIN
    PERFORM scd_internal.check_prune(relation, NULL, NULL, before);
    PERFORM scd_internal.prune(relation, NULL, before);
    UPDATE scd_internal.dimensions SET versions_from = greatest(versions_from, before) WHERE dimension = relation;
END
$$;
COMMENT ON FUNCTION scd_internal.set_version_limit IS 'gives up the time before keep_versions, for reads and loads';

CREATE FUNCTION scd_internal.expired_test(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
    SELECT format('%s OPERATOR(pg_catalog.<=) %L', scd_internal.period_end(d), d.versions_from)
$$;
COMMENT ON FUNCTION scd_internal.expired_test IS 'SQL that is true for a version that ended by the limit';

CREATE FUNCTION scd_internal.prune_audit_through(d scd_internal.dimensions, last bigint) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before timestamptz;
BEGIN
    EXECUTE format('SELECT max(changed_at) + interval ''1 microsecond'' FROM %s WHERE revision <= $1', d.log_table) INTO before USING last;
    PERFORM scd_internal.prune_audit(d, before);
END
$$;
COMMENT ON FUNCTION scd_internal.prune_audit_through IS 'drops a revision and all before it';

CREATE FUNCTION scd_internal.expire_audit(relation regclass, checked bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    newest bigint := scd_internal.revision(relation);
    last bigint;
BEGIN
    IF d.audit_from IS NULL OR d.audit_paused_at IS NOT NULL THEN
        RETURN;
    ELSIF greatest(checked, d.audit_from) < newest THEN
        EXECUTE format('SELECT max(c.revision) FROM %s c WHERE (SELECT %s FROM jsonb_to_record(c.data) AS version(%I %s))',
                       scd_internal.call_sql('scd_changes', relation, jsonb_build_object(
                           'from_revision', greatest(checked, d.audit_from) + 1, 'to_revision', newest)),
                       scd_internal.expired_test(d), d.valid_to, d.period_type) INTO last;
    END IF;
    PERFORM scd_internal.prune_audit_through(d, last);
END
$$;
COMMENT ON FUNCTION scd_internal.expire_audit IS 'cuts the audit after the last revision that mentions an expired version, if that is later than one already checked';

-- Where the versions that stay are renumbered, or lose their previous values, no earlier revision can be rebuilt.
CREATE FUNCTION scd_internal.expire_pages(relation regclass, leaf regclass, first tid, last tid, checked bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    rederives boolean := EXISTS (SELECT FROM scd_internal.derived_columns(d.derived) WHERE kind IN ('version', 'previous'));
BEGIN
    PERFORM scd_internal.lock_out_writers(relation);
    PERFORM scd_internal.expire_audit(relation, checked);
    PERFORM scd_internal.drop_versions(relation, d.versions_from, leaf, first, last, with_audit => rederives);
    PERFORM scd_internal.prune_audit_through(d, scd_internal.revision(relation)) WHERE rederives;
END
$$;
COMMENT ON FUNCTION scd_internal.expire_pages IS 'drops the expired versions on some pages, while writers wait';

CREATE FUNCTION scd_internal.find_expired_batches(relation regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    batches jsonb;
BEGIN
    EXECUTE format('SELECT jsonb_agg(b) FROM (SELECT tableoid AS leaf, min(ctid) AS first, max(ctid) AS last FROM %s WHERE %s '
                   'GROUP BY tableoid, (ctid::text::point)[0]::bigint / 16 ORDER BY 1, 2) b',
                   relation, scd_internal.expired_test(scd_internal.registered(relation))) INTO batches;
    RETURN batches;
END
$$;
COMMENT ON FUNCTION scd_internal.find_expired_batches IS 'where the expired versions lie, in batches of at most 16 pages';

CREATE FUNCTION scd_internal.expired_batches(relation regclass) RETURNS jsonb
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'scd_expired_batches';
COMMENT ON FUNCTION scd_internal.expired_batches IS 'find_expired_batches, with no row hidden by a policy';

-- A handover is later than the versions that it leads to; see audit/format.h.
CREATE FUNCTION scd_internal.expire_handovers(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
BEGIN
    IF scd_internal.is_sharded(relation) THEN
        RETURN;
    END IF;
    PERFORM scd_internal.queue(relation);
    EXECUTE format($sql$UPDATE %s SET lines = '' WHERE relation IN ('t', 'h') AND lines <> '' AND (SELECT least($1, min(%s)) FROM %s) > ALL (
                            SELECT at[1]::timestamptz FROM regexp_matches(lines, $2, 'gn') at)$sql$,
                   d.changes_table, scd_internal.period_end(d), relation)
        USING d.versions_from, E'\t([0-9]{4,}-[0-9-]{5} [^\t]*)(?:\t-?[0-9]+)?$';
END
$$;
COMMENT ON FUNCTION scd_internal.expire_handovers IS 'drops the former keys of rows, once no version from their time is left';
