-- The time before which versions are gone, and reads are refused.
--
-- The catalog has only a bound, which spares nearly every read a look at the state. The limit in force lies
-- there, so that TRUNCATE lifts it, and so does the restore that undoes a prune.

CREATE FUNCTION scd_internal.refuse_gone_versions(dimension regclass, since timestamptz) RETURNS void
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('22000', format('%s keeps no versions from before %s', dimension, since),
                             hint => 'Use a later time. For the future, raise keep_versions with scd_alter.')
$$;
COMMENT ON FUNCTION scd_internal.refuse_gone_versions IS 'raises 22000';

CREATE FUNCTION scd_internal.kept_since(relation regclass, at timestamptz) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    since timestamptz := greatest(d.versions_from, d.pruned_before);
BEGIN
    IF at < since AND d.state_table = ANY (scd_internal.verified_side_tables(d)) THEN
        -- keep_versions prunes the marks as far, in no revision.
        EXECUTE format($sql$SELECT max(CASE name WHEN 'pruned_before' THEN at ELSE least(at, $1) END) FROM %s
                            WHERE name IN ('pruned_before', 'marks_before')$sql$, d.state_table) INTO since USING coalesce(d.versions_from, '-infinity');
    END IF;
    IF at < since THEN
        PERFORM scd_internal.refuse_gone_versions(relation, since);
    END IF;
    RETURN coalesce(since, '-infinity');
END
$$;
COMMENT ON FUNCTION scd_internal.kept_since IS 'for the owner: a time up to the given one, from which no version is gone; or 22000';

-- The cost puts it after the conditions by which a query leaves out older times.
CREATE FUNCTION scd_internal.is_kept(dimension regclass, bound timestamptz, at timestamptz) RETURNS boolean
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 25 AS 'MODULE_PATHNAME', 'scd_is_kept';
COMMENT ON FUNCTION scd_internal.is_kept IS 'true, or 22000 for a time before the bound whose versions are gone';

-- scd_maintain moves the limit, and may lack the CREATE that it takes to replace a function.
CREATE FUNCTION scd_internal.lasting_bound(keep_versions interval, versions_from timestamptz, pruned_before timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN keep_versions IS NULL THEN greatest(versions_from, pruned_before) ELSE 'infinity' END;
COMMENT ON FUNCTION scd_internal.lasting_bound IS 'a bound for is_kept that retention never passes';
