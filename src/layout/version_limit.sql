-- The time before which versions are gone, and reads are refused.
--
-- The catalog has only a bound, which spares nearly every read a look at the state. The limit in force lies
-- there, so that TRUNCATE lifts it, and so does the restore that undoes a prune.

CREATE FUNCTION scd_internal.find_version_limit(relation regclass) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    since timestamptz;
BEGIN
    -- keep_versions prunes the marks as far, in no revision.
    EXECUTE format($sql$SELECT max(CASE name WHEN 'pruned_before' THEN at ELSE least(at, $1) END) FROM %s
                        WHERE name IN ('pruned_before', 'marks_before')$sql$, d.state_table) INTO since USING coalesce(d.versions_from, '-infinity');
    RETURN since;
END
$$;
COMMENT ON FUNCTION scd_internal.find_version_limit IS 'the time before which versions are gone, for the owner';

CREATE FUNCTION scd_internal.version_limit(dimension regclass) RETURNS timestamptz
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'scd_version_limit';
COMMENT ON FUNCTION scd_internal.version_limit IS 'the same for any role';

CREATE FUNCTION scd_internal.is_kept(dimension regclass, bound timestamptz, at timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF at < bound THEN
        PERFORM scd_internal.fail('22000', format('%s keeps no versions from before %s', dimension, since),
                                  hint => 'Use a later time. For the future, raise keep_versions with scd_alter.')
        FROM scd_internal.version_limit(dimension) since WHERE at < since;
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION scd_internal.is_kept IS 'true, or 22000 for a time whose versions are gone';
