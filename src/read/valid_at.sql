-- scd_valid_at, for each type of period.
--
-- It is given values and no table. So where only one side has a zone, it takes the one that all dimensions share.
-- The functions are neither strict nor pinned, so that they are inlined. Their bodies are parsed here, once.

CREATE FUNCTION scd_internal.shared_zone() RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    zones text[] := ARRAY(SELECT DISTINCT time_zone FROM scd_internal.dimensions WHERE scd_type = 2 ORDER BY 1);
BEGIN
    IF cardinality(zones) > 1 THEN
        RAISE EXCEPTION 'scd_valid_at cannot tell the time zone of this period' USING ERRCODE = 'invalid_parameter_value',
            DETAIL = format('The dimensions have the zones %s.', array_to_string(zones, ', ')),
            HINT = 'Give it the dimension''s time_zone as a fourth argument, or use scd_as_of.';
    END IF;
    RETURN coalesce(zones[1], current_setting('timezone'));
END
$$;
COMMENT ON FUNCTION scd_internal.shared_zone IS 'the time zone of all dimensions with history, or 22023 if they differ';

CREATE FUNCTION scd_internal.as_instant(at scd_time, zone text) RETURNS timestamptz
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_time_as_instant';
COMMENT ON FUNCTION scd_internal.as_instant IS 'the instant that an argument means in a zone; NULL is the shared zone';

CREATE FUNCTION scd_internal.as_wall(at scd_time, zone text) RETURNS timestamp
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_time_as_wall';
COMMENT ON FUNCTION scd_internal.as_wall IS 'an argument on the wall clock of a zone; NULL is the shared zone';

CREATE FUNCTION scd_valid_at(valid_from timestamptz, valid_to timestamptz, at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN valid_from <= at AND (valid_to IS NULL OR at < valid_to);
COMMENT ON FUNCTION scd_valid_at(timestamptz, timestamptz, timestamptz) IS
    'whether a time lies in the period [valid_from, valid_to), where a null end is open';

CREATE FUNCTION scd_valid_at(valid_from timestamptz, valid_to timestamptz, at scd_time, time_zone text = NULL) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN scd_valid_at(valid_from, valid_to, scd_internal.as_instant(at, time_zone));
COMMENT ON FUNCTION scd_valid_at(timestamptz, timestamptz, scd_time, text) IS 'whether a time lies in a period, for a literal';

-- Without these two, a date or timestamp would prefer timestamptz to scd_time.
CREATE FUNCTION scd_valid_at(valid_from timestamptz, valid_to timestamptz, at timestamp, time_zone text = NULL) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN scd_valid_at(valid_from, valid_to, scd_internal.as_instant(at, time_zone));
COMMENT ON FUNCTION scd_valid_at(timestamptz, timestamptz, timestamp, text) IS 'whether a time without a zone lies in a period';

CREATE FUNCTION scd_valid_at(valid_from timestamptz, valid_to timestamptz, at date, time_zone text = NULL) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN scd_valid_at(valid_from, valid_to, scd_internal.as_instant(at, time_zone));
COMMENT ON FUNCTION scd_valid_at(timestamptz, timestamptz, date, text) IS 'whether the start of a day lies in a period';

CREATE FUNCTION scd_valid_at(valid_from timestamp, valid_to timestamp, at scd_time, time_zone text = NULL) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN valid_from <= scd_internal.as_wall(at, time_zone) AND (valid_to IS NULL OR scd_internal.as_wall(at, time_zone) < valid_to);
COMMENT ON FUNCTION scd_valid_at(timestamp, timestamp, scd_time, text) IS 'whether a time lies in a period of timestamps';

CREATE FUNCTION scd_valid_at(valid_from date, valid_to date, at scd_time, time_zone text = NULL) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN valid_from <= scd_internal.as_wall(at, time_zone) AND (valid_to IS NULL OR scd_internal.as_wall(at, time_zone) < valid_to);
COMMENT ON FUNCTION scd_valid_at(date, date, scd_time, text) IS 'whether a time lies in a period of dates';
