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
