-- Bounding what a dimension keeps: by hand with scd_prune, and by its settings with scd_maintain.

CREATE FUNCTION scd_internal.unused_versions_sql(relation regclass, before timestamptz, leaf regclass, first tid, last tid) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
BEGIN
    RETURN format('SELECT pg_catalog.array_agg(%s ORDER BY %I), %s FROM %s version WHERE %s OPERATOR(pg_catalog.<=) %L %s %s GROUP BY %3$s',
        scd_internal.period_start(d), d.valid_from, scd_internal.quoted(d.business_key), relation, scd_internal.period_end(d), before,
        CASE WHEN leaf <> 0 THEN format('AND tableoid OPERATOR(pg_catalog.=) %L AND ctid OPERATOR(pg_catalog.>=) %L '
                                               'AND ctid OPERATOR(pg_catalog.<=) %L', leaf::oid, first, last) END,
        (SELECT string_agg(format('AND NOT EXISTS (SELECT FROM %s f WHERE %s)', l.fact, uses), ' ')
         FROM scd_internal.links l, scd_internal.value_type_in(relation, d.surrogate_key) t, scd_internal.column_sql(d.surrogate_key, 'version') own,
              scd_internal.fact_keys_sql(l) keys, scd_internal.lookup_sql(l, 'd', keys, 'f.' || quote_ident(l.at), true) lookup,
              -- The facts of a manual link may still have to move to a version.
              unnest(ARRAY[scd_internal.equality(format('f.%I::%s', l.key_column, t.name_sql), own, t.base),
                           CASE WHEN l.restate = 'manual' AND l.at IS NOT NULL THEN format('%s AND (%s) IS TRUE',
                               scd_internal.same_key_sql(l, d, 'version', keys), scd_internal.equality(lookup.found_sql, own, t.base)) END]) uses
         WHERE l.dimension = relation AND uses IS NOT NULL));
END
$$;
COMMENT ON FUNCTION scd_internal.unused_versions_sql IS 'a query for the starts of the versions that ended by a time and have no facts, and their key; with a leaf, only in that range of it';

CREATE FUNCTION scd_internal.drop_versions(dimension regclass, before timestamptz, leaf regclass = 0, first tid = '(0,0)', last tid = '(0,0)',
                                           with_audit boolean = true) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_drop_versions';
COMMENT ON FUNCTION scd_internal.drop_versions IS 'removes the versions that unused_versions_sql finds, in one revision or without any';

CREATE FUNCTION scd_internal.prune_shards(relation regclass, audit boolean, marks_before timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.distributed(relation);
    oldest bigint;
BEGIN
    IF marks_before = scd_internal.marks_before(d) THEN
        EXECUTE format($sql$DELETE FROM %2$s WHERE at < %1$L; DELETE FROM %3$s WHERE name IN ('snapshot', 'marks_before') AND at < %1$L;
                            INSERT INTO %3$s (name, at, anchor) SELECT 'marks_before', %1$L, anchor FROM %4$s WHERE n = 0 ON CONFLICT DO NOTHING$sql$,
                       marks_before, d.shard_tables[2], d.shard_tables[3], d.shard_tables[1]);
    END IF;
    IF audit THEN
        EXECUTE format('SELECT coalesce(min(revision), $1 + 1) FROM %s WHERE revision >= 0', d.log_table) INTO oldest USING scd_internal.last_revision_drawn(d);
        EXECUTE format($sql$DELETE FROM %2$s WHERE revision < %1$L; DELETE FROM %4$s WHERE revision < %1$L;
                            DELETE FROM %3$s WHERE revision < %1$L AND (relation NOT IN ('w', 'e', 'x') OR lines = '')$sql$,
                       oldest, d.shard_tables[4], d.shard_tables[5], d.shard_tables[6]);
        EXECUTE format($sql$INSERT INTO %s SELECT undone.*, anchor FROM %s undone, %s WHERE relation = 'u' AND n = 0$sql$,
                       d.shard_tables[5], d.changes_table, d.shard_tables[1]);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.prune_shards IS 'drops old marks from the shards, and the revisions that the coordinator has dropped';

CREATE FUNCTION scd_internal.prune(relation regclass, audit_before timestamptz, marks_before timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.require_read_committed('a prune');
    PERFORM scd_internal.queue(relation);
    PERFORM scd_internal.lock_out_writers(relation) WHERE marks_before IS NOT NULL;
    PERFORM scd_internal.drop_marks_before(scd_internal.registered(relation), marks_before);
    PERFORM scd_internal.prune_audit(scd_internal.registered(relation), audit_before);
    PERFORM scd_internal.prune_shards(relation, audit_before IS NOT NULL, marks_before) WHERE scd_internal.is_sharded(relation);
END
$$;
COMMENT ON FUNCTION scd_internal.prune IS 'waits for loads, and drops the audit and marks that are older than each limit that is not NULL';

CREATE FUNCTION scd_internal.check_prune(relation regclass, audit_before timestamptz, marks_before timestamptz, versions_before timestamptz)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.require_owner(relation);
    IF num_nonnulls(audit_before, marks_before, versions_before) = 0 THEN
        RAISE EXCEPTION 'nothing to prune' USING ERRCODE = 'invalid_parameter_value',
            HINT = 'Give audit_before, marks_before or versions_before.';
    END IF;
    PERFORM scd_internal.fail('22023', format('%s must be a time in the past', argument), 'Loads refuse every change that is older than it.')
    FROM (VALUES ('marks_before', marks_before), ('versions_before', versions_before)) given(argument, at)
    WHERE at > clock_timestamp() OR NOT isfinite(at);
    PERFORM scd_internal.require_unsharded(relation, 'pruning versions') WHERE versions_before IS NOT NULL;
    PERFORM scd_internal.with_history(relation, 'versions_before') WHERE versions_before IS NOT NULL;
    PERFORM scd_internal.fail('42501', format('cannot tell which versions of %s the facts in %s use', l.dimension, fact),
                              'That table belongs to a role without the rights of the dimension''s owner, or you may not update all its rows.',
                              'Give both tables one owner, or unlink the facts.')
    FROM scd_internal.links l WHERE l.dimension = relation AND versions_before IS NOT NULL AND NOT scd_internal.may_restate(l);
END
$$;
COMMENT ON FUNCTION scd_internal.check_prune IS 'raises unless the caller may prune a dimension with these arguments';

-- Not pinned, because removing versions fires the user's triggers.
CREATE PROCEDURE scd_prune(dimension regclass, audit_before scd_time = NULL, marks_before scd_time = NULL, versions_before scd_time = NULL)
LANGUAGE plpgsql AS $$
DECLARE
    zone pg_catalog.text := (scd_internal.registered(dimension)).time_zone;
    audit pg_catalog.timestamptz := scd_internal.instant(audit_before, zone);
    marks pg_catalog.timestamptz := scd_internal.instant(marks_before, zone);
    versions pg_catalog.timestamptz := scd_internal.instant(versions_before, zone);
BEGIN
    PERFORM scd_internal.check_prune(dimension, audit, marks, versions);
    PERFORM scd_internal.drop_versions(dimension, versions);
    -- A late row must not reach into a time whose versions are gone.
    PERFORM scd_internal.prune(dimension, audit, greatest(marks, versions));
    -- Or a new fact, or scd_undo, would take a key's oldest version for its first.
    UPDATE scd_internal.dimensions d
    SET pruned_before = greatest(pruned_before, versions), versions_from = greatest(versions_from, CASE WHEN live_table IS NOT NULL THEN versions END)
    WHERE d.dimension OPERATOR(pg_catalog.=) scd_prune.dimension AND versions IS NOT NULL;
END
$$;
COMMENT ON PROCEDURE scd_prune IS 'drops the audit, the marks, or the versions that no linked fact uses, from before a time';

CREATE FUNCTION scd_internal.retention(argument text, given interval, stored interval) RETURNS interval
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF given < '0' OR given > '1000 years' THEN
        RAISE EXCEPTION '% must be between 0 and 1000 years', argument
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give ''0'' to keep everything.';
    END IF;
    RETURN nullif(coalesce(given, stored), '0');
END
$$;
COMMENT ON FUNCTION scd_internal.retention IS 'a period of retention as it is stored, after scd_alter';

-- Pruning marks reads them all, so a flow, which may run every minute, lets some time gather first.
CREATE FUNCTION scd_internal.apply_retention(relation regclass, lazily boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    marks_before timestamptz := CASE WHEN d.keep_marks IS NOT NULL THEN least(clock_timestamp() - d.keep_marks, scd_internal.pending_rewind(d)) END;
BEGIN
    IF lazily AND marks_before - scd_internal.marks_before(d) < least(d.keep_marks / 10, '1 day') THEN
        marks_before := NULL;
    END IF;
    PERFORM scd_internal.prune(relation, clock_timestamp() - d.keep_audit, marks_before) WHERE coalesce(d.keep_audit, d.keep_marks) IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.apply_retention IS 'prunes what is older than keep_audit and keep_marks';
