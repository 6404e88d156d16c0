-- Telling from its rows whether a history has inclusive ends.

-- From a sample of closed versions. If ends are inclusive, the next version mostly starts one grain later.
CREATE FUNCTION scd_internal.inclusive_grain(d scd_internal.dimensions, rows_to_search bigint = NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    usual_gap interval;
BEGIN
    EXECUTE format($query$
        WITH pairs(gap) AS (
            SELECT min(later.%1$I) - closed.%2$I::%3$s
            FROM (SELECT * FROM (SELECT ctid, %1$I, %2$I, %4$s FROM %5$s LIMIT $1) searched
                  WHERE NOT %6$s AND isfinite(%2$I) LIMIT 200) closed
            JOIN %5$s later ON %7$s AND later.%1$I > closed.%1$I AND isfinite(later.%1$I)
            GROUP BY closed.ctid, closed.%2$I)
        SELECT gap FROM pairs GROUP BY gap HAVING count(*) * 2 > (SELECT count(*) FROM pairs)
        $query$, d.valid_from, d.valid_to, replace(d.period_type, 'date', 'timestamp'), scd_internal.quoted(d.business_key),
        d.dimension, scd_internal.open_test(d),
        (SELECT string_agg(scd_internal.equality(format('later.%I', name), format('closed.%I', name), type), ' AND ')
         FROM scd_internal.columns(d.dimension) WHERE name = ANY (d.business_key)))
    INTO usual_gap USING rows_to_search;
    RETURN (SELECT grain FROM unnest(scd_internal.possible_grains(d)) grain WHERE ('1 ' || grain)::interval = usual_gap);
END
$$;
COMMENT ON FUNCTION scd_internal.inclusive_grain IS 'the grain by which most versions fall short of their successor; else NULL';

CREATE FUNCTION scd_internal.require_exclusive_ends(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grain text := CASE WHEN d.scd_type = 2 THEN scd_internal.inclusive_grain(d, 100000) END;
BEGIN
    IF grain IS NOT NULL THEN
        RAISE EXCEPTION 'most closed versions of % end one % before the next one starts', d.dimension, grain
            USING ERRCODE = 'check_violation', DETAIL = format('No version would be valid during that %s.', grain),
                  HINT = format('If a version is still valid at its end, register with inclusive_end => true, grain => %L. '
                                'If the gaps are real, give inclusive_end => false.', grain);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.require_exclusive_ends IS 'refuses a history whose rows show inclusive ends';
