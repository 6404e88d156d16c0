-- scd_time, the type of the arguments that take a time. time_argument.c says why.

CREATE TYPE scd_time;

CREATE FUNCTION scd_internal.time_in(cstring) RETURNS scd_time
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_time_in';
COMMENT ON FUNCTION scd_internal.time_in IS 'input of scd_time: that of timestamptz, but a bare date gets no zone';

CREATE FUNCTION scd_internal.time_out(scd_time) RETURNS cstring
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_time_out';
COMMENT ON FUNCTION scd_internal.time_out IS 'output of scd_time, which reads the same under any settings';

CREATE FUNCTION scd_internal.time_recv(internal) RETURNS scd_time
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_time_recv';
COMMENT ON FUNCTION scd_internal.time_recv IS 'binary input of scd_time: that of timestamptz';

-- Among overloads, a literal goes to the string category first, and so here rather than to timestamptz.
CREATE TYPE scd_time (INPUT = scd_internal.time_in, OUTPUT = scd_internal.time_out, RECEIVE = scd_internal.time_recv,
                      INTERNALLENGTH = 16, ALIGNMENT = double, CATEGORY = 'S');
COMMENT ON TYPE scd_time IS 'an argument that takes a timestamptz, or a date or timestamp in the time zone of the dimension';

CREATE FUNCTION scd_internal.time_of_timestamptz(timestamptz) RETURNS scd_time
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_time_of_timestamptz';
COMMENT ON FUNCTION scd_internal.time_of_timestamptz IS 'the cast from timestamptz';
CREATE CAST (timestamptz AS scd_time) WITH FUNCTION scd_internal.time_of_timestamptz AS IMPLICIT;
COMMENT ON CAST (timestamptz AS scd_time) IS 'lets an argument be a timestamptz';

CREATE FUNCTION scd_internal.time_of_timestamp(timestamp) RETURNS scd_time
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_time_of_timestamp';
COMMENT ON FUNCTION scd_internal.time_of_timestamp IS 'the cast from timestamp';
CREATE CAST (timestamp AS scd_time) WITH FUNCTION scd_internal.time_of_timestamp AS IMPLICIT;
COMMENT ON CAST (timestamp AS scd_time) IS 'lets an argument be a timestamp';

CREATE FUNCTION scd_internal.time_of_date(date) RETURNS scd_time
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_time_of_date';
COMMENT ON FUNCTION scd_internal.time_of_date IS 'the cast from date';
CREATE CAST (date AS scd_time) WITH FUNCTION scd_internal.time_of_date AS IMPLICIT;
COMMENT ON CAST (date AS scd_time) IS 'lets an argument be a date';

CREATE FUNCTION scd_internal.instant(at scd_time, zone text) RETURNS timestamptz
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_time_as_instant';
COMMENT ON FUNCTION scd_internal.instant IS 'the instant that an argument means in a zone';

CREATE FUNCTION scd_internal.instant_sql(d scd_internal.dimensions, argument_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('scd_internal.instant(%s, %L)', argument_sql, d.time_zone)
$$;
COMMENT ON FUNCTION scd_internal.instant_sql IS 'SQL for the instant that an argument means in a dimension';

-- These three serve scd_valid_at, which knows no dimension.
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
