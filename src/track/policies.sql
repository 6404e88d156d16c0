-- The row security of a live table, applied to its history. admin/follow_rights.sql sets it up.

CREATE FUNCTION scd_internal.live_shows(version record) RETURNS boolean
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 AS 'MODULE_PATHNAME', 'scd_live_shows';
COMMENT ON FUNCTION scd_internal.live_shows IS 'whether the policies of the live table let the caller see a version, and the newest one of its key';

-- A policy would take the null or the default that such a version has in the new column for its value.
CREATE FUNCTION scd_internal.judgeable_test(history regclass, columns text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(string_agg(format('(%s OR %I IS NOT DISTINCT FROM NULL OR %I IS DISTINCT FROM NULL AND %s OPERATOR(pg_catalog.>) %L)',
                                      scd_internal.open_test(d), former, name, scd_internal.period_end(d),
                                      coalesce(d.live_since ->> name, '-infinity')), ' AND '), 'true')
    FROM scd_internal.registered(history) d, unnest(d.live_columns) name, scd_internal.former_columns(d, name) former WHERE name = ANY (columns)
$$;
COMMENT ON FUNCTION scd_internal.judgeable_test IS 'SQL that is false for a closed version whose value of one of these columns lies in COLUMN_old';
