-- How a period is stored. No other SQL knows that; period.c is the same for C.
--
-- A period is open if its end is NULL, or at or after open_end. The functions return SQL that
-- means the same on any search_path, unless it is said to be as PostgreSQL prints it. A "time" is
-- a timestamptz, and a "value" has the type of the period columns. With an alias, columns are
-- those of the table of that name.

CREATE FUNCTION scd_internal.period_value(d scd_internal.dimensions, at_sql text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN d.period_type <> 'timestamptz'
                THEN format('scd_internal.wall_clock(%s, %L, %L)::pg_catalog.%s', at_sql, d.time_zone, d.grain, d.period_type)
                WHEN d.grain <> 'microsecond' THEN format('scd_internal.grain_start(%s, %L, %L)', at_sql, d.time_zone, d.grain)
                ELSE at_sql END;
END
$$;
COMMENT ON FUNCTION scd_internal.period_value IS 'SQL for the value at which a version would start, from SQL for a time';

CREATE FUNCTION scd_internal.period_time(d scd_internal.dimensions, value_sql text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN d.period_type = 'timestamptz' THEN value_sql
                ELSE format('scd_internal.wall_instant(%s, %L)', value_sql, d.time_zone) END;
END
$$;
COMMENT ON FUNCTION scd_internal.period_time IS 'SQL for the time that a value stands for';

CREATE FUNCTION scd_internal.value_cut(d scd_internal.dimensions, value_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.period_value(d, scd_internal.period_time(d, value_sql))
$$;
COMMENT ON FUNCTION scd_internal.value_cut IS 'SQL for a value as scd would have stored it: on the grain, and not in a skipped hour';

CREATE FUNCTION scd_internal.setting_literal(d scd_internal.dimensions, setting timestamptz) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' SET timezone = 'UTC' AS $$
BEGIN
    RETURN format('%L::%s', CASE d.period_type WHEN 'date' THEN setting::date::text WHEN 'timestamp' THEN setting::timestamp::text
                                               ELSE setting::text END, d.period_type::regtype);
END
$$;
COMMENT ON FUNCTION scd_internal.setting_literal IS 'open_end or initial_from as a value, which reads the same under any settings';

CREATE FUNCTION scd_internal.initial_time(d scd_internal.dimensions) RETURNS timestamptz
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN d.period_type = 'timestamptz' THEN d.initial_from
                ELSE scd_internal.wall_instant(d.initial_from AT TIME ZONE 'UTC', d.time_zone) END
$$;
COMMENT ON FUNCTION scd_internal.initial_time IS 'the time that initial_from stands for';

CREATE FUNCTION scd_internal.period_literal(d scd_internal.dimensions, at timestamptz) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.setting_literal(d,
        CASE WHEN d.period_type = 'timestamptz' THEN scd_internal.grain_start(at, d.time_zone, d.grain)
             ELSE scd_internal.wall_clock(at, d.time_zone, d.grain) AT TIME ZONE 'UTC' END)
$$;
COMMENT ON FUNCTION scd_internal.period_literal IS 'the value at which a version would start at this time, which reads the same under any settings';

-- A column's default, so it must outlive the extension.
CREATE FUNCTION scd_internal.period_now(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN d.period_type <> 'timestamptz' THEN format('%s::pg_catalog.%s', wall, d.period_type)
                WHEN d.grain = 'microsecond' THEN 'pg_catalog.now()'
                WHEN d.grain = 'day' THEN scd_internal.at_zone_sql(wall, d.time_zone)
                ELSE format('pg_catalog.date_trunc(%L, pg_catalog.now(), %L)', d.grain, d.time_zone) END
    FROM format('pg_catalog.date_trunc(%L, %s)', d.grain, scd_internal.at_zone_sql('pg_catalog.now()', d.time_zone)) wall
$$;
COMMENT ON FUNCTION scd_internal.period_now IS 'SQL for the present as a value';

CREATE FUNCTION scd_internal.open_test(d scd_internal.dimensions, alias text = NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    valid_to text := scd_internal.column_sql(d.valid_to, alias);
BEGIN
    RETURN CASE WHEN d.scd_type = 1 THEN 'true'
                WHEN d.open_end IS NULL THEN format('(%s IS NULL)', valid_to)
                ELSE format('(%s IS NULL OR %1$s OPERATOR(pg_catalog.>=) %s)', valid_to, scd_internal.setting_literal(d, d.open_end)) END;
END
$$;
COMMENT ON FUNCTION scd_internal.open_test IS 'SQL that is true for an open version, and never NULL';

CREATE FUNCTION scd_internal.exact_open_end_test(d scd_internal.dimensions, as_printed boolean = false) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN d.open_end IS NULL THEN scd_internal.open_test(d)
                ELSE format('(%I %s %s)', d.valid_to, CASE WHEN as_printed THEN '=' ELSE 'OPERATOR(pg_catalog.=)' END,
                            scd_internal.setting_literal(d, d.open_end)) END
$$;
COMMENT ON FUNCTION scd_internal.exact_open_end_test IS 'SQL that is true for an open version whose end is stored just as scd would store it';

CREATE FUNCTION scd_internal.exclusive_end_of(d scd_internal.dimensions, stored_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN NOT d.inclusive_end THEN stored_sql
                WHEN d.period_type = 'timestamptz' THEN format('scd_internal.grain_end(%s, %L, %L)', stored_sql, d.time_zone, d.grain)
                ELSE format('(%s OPERATOR(pg_catalog.+) interval ''1 %s'')::pg_catalog.%s', stored_sql, d.grain, d.period_type) END
$$;
COMMENT ON FUNCTION scd_internal.exclusive_end_of IS 'SQL for the first value that a closed version does not cover, from its stored end';

CREATE FUNCTION scd_internal.stored_end_of(d scd_internal.dimensions, exclusive_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN NOT d.inclusive_end THEN exclusive_sql
                WHEN d.period_type = 'timestamptz'
                THEN scd_internal.period_value(d, format('(%s OPERATOR(pg_catalog.-) interval ''1 microsecond'')', exclusive_sql))
                ELSE format('(%s OPERATOR(pg_catalog.-) interval ''1 %s'')::pg_catalog.%s', exclusive_sql, d.grain, d.period_type) END
$$;
COMMENT ON FUNCTION scd_internal.stored_end_of IS 'the reverse of exclusive_end_of';

CREATE FUNCTION scd_internal.period_start(d scd_internal.dimensions, alias text = NULL) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN d.scd_type = 1 THEN 'NULL::timestamp with time zone'
                ELSE scd_internal.period_time(d, scd_internal.column_sql(d.valid_from, alias)) END
$$;
COMMENT ON FUNCTION scd_internal.period_start IS 'SQL for the time at which a version starts; NULL without history';

CREATE FUNCTION scd_internal.period_end(d scd_internal.dimensions, alias text = NULL) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN d.scd_type = 1 THEN 'NULL::timestamp with time zone'
                ELSE format('(CASE WHEN NOT %s THEN %s END)',
                            scd_internal.open_test(d, alias),
                            scd_internal.period_time(d, scd_internal.exclusive_end_of(d, scd_internal.column_sql(d.valid_to, alias)))) END
$$;
COMMENT ON FUNCTION scd_internal.period_end IS 'SQL for the first time that a version does not cover; NULL for an open one';

CREATE FUNCTION scd_internal.started_test(d scd_internal.dimensions, at_sql text, alias text = NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format('(%s OPERATOR(pg_catalog.<=) %s)', scd_internal.column_sql(d.valid_from, alias), scd_internal.period_value(d, at_sql));
END
$$;
COMMENT ON FUNCTION scd_internal.started_test IS 'SQL, which an index on the start can serve, that is true for a version that has started by a time';

CREATE FUNCTION scd_internal.lasting_test(d scd_internal.dimensions, at_sql text, alias text = NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN format('(%s OR %s OPERATOR(pg_catalog.%s) %s)', scd_internal.open_test(d, alias), scd_internal.period_value(d, at_sql),
                  CASE WHEN d.inclusive_end THEN '<=' ELSE '<' END, scd_internal.column_sql(d.valid_to, alias));
END
$$;
COMMENT ON FUNCTION scd_internal.lasting_test IS 'SQL that is true for a version that has not ended by a time';

CREATE FUNCTION scd_internal.valid_at_test(d scd_internal.dimensions, at_sql text, alias text = NULL) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN d.scd_type = 1 THEN 'true'
                ELSE format('(%s AND %s)', scd_internal.started_test(d, at_sql, alias), scd_internal.lasting_test(d, at_sql, alias)) END;
END
$$;
COMMENT ON FUNCTION scd_internal.valid_at_test IS 'SQL that is true for a version that is valid at a time';

CREATE FUNCTION scd_internal.nonempty_test(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('(%I %s %I)', d.valid_from, CASE WHEN d.inclusive_end THEN '<=' ELSE '<' END, d.valid_to) WHERE d.scd_type = 2
$$;
COMMENT ON FUNCTION scd_internal.nonempty_test IS 'the CHECK against empty periods, as PostgreSQL prints it';

CREATE FUNCTION scd_internal.period_range(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s(%I, %I%s)', CASE d.period_type WHEN 'date' THEN 'daterange' WHEN 'timestamp' THEN 'tsrange' ELSE 'tstzrange' END,
                  d.valid_from, d.valid_to, CASE WHEN d.inclusive_end THEN ', ''[]''::text' END)
    WHERE d.scd_type = 2
$$;
COMMENT ON FUNCTION scd_internal.period_range IS 'the period as a range, as PostgreSQL prints it';

CREATE FUNCTION scd_internal.without_default_bounds(expression text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT replace(expression, ', ''[)''::text)', ')')
$$;
COMMENT ON FUNCTION scd_internal.without_default_bounds IS 'a printed range of the user''s, spelled as period_range would';
