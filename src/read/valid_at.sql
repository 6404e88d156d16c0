-- scd_valid_at, for each type of period.
--
-- It is given values and no table. So where only one side has a zone, it takes the one that all dimensions share.
-- The functions are neither strict nor pinned, so that they are inlined. Their bodies are parsed here, once.

CREATE FUNCTION scd_internal.require_exclusive_end(relation oid, column_number integer, end_type oid) RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d record;
BEGIN
    SELECT dimension, inclusive_end, is_origin INTO d
    FROM scd_internal.dimensions JOIN pg_attribute ends ON (ends.attrelid, ends.attname) = (dimension, valid_to::name),
         LATERAL (SELECT EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attnum, attname) = (relation, column_number, ends.attname))
                         AND (dimension = relation OR dimension IN (SELECT pg_partition_ancestors(relation)))) origin(is_origin)
    WHERE is_origin OR inclusive_end AND ends.atttypid = end_type
    ORDER BY is_origin DESC, dimension LIMIT 1;
    IF d.inclusive_end AND d.is_origin THEN
        PERFORM scd_internal.fail('0A000', format('scd_valid_at cannot read the inclusive ends of dimension %s', d.dimension),
                                  'It would miss the end of each closed version.', 'Use scd_as_of, or BETWEEN.');
    ELSIF d.inclusive_end THEN
        PERFORM scd_internal.fail('0A000', 'scd_valid_at cannot tell whether this end is inclusive',
                                  format('It is no column of a dimension, and dimension %s has inclusive ends of its type.', d.dimension),
                                  'Write the comparison out.');
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.require_exclusive_end IS 'refuses an end that is, or may be, an inclusive one of a dimension';

CREATE FUNCTION scd_internal.valid_at_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_valid_at_support';
COMMENT ON FUNCTION scd_internal.valid_at_support IS 'planner support of scd_valid_at, which refuses inclusive ends';

CREATE FUNCTION scd_valid_at(valid_from timestamptz, valid_to timestamptz, at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE SUPPORT scd_internal.valid_at_support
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
LANGUAGE sql STABLE PARALLEL SAFE SUPPORT scd_internal.valid_at_support
RETURN valid_from <= scd_internal.as_wall(at, time_zone) AND (valid_to IS NULL OR scd_internal.as_wall(at, time_zone) < valid_to);
COMMENT ON FUNCTION scd_valid_at(timestamp, timestamp, scd_time, text) IS 'whether a time lies in a period of timestamps';

CREATE FUNCTION scd_valid_at(valid_from date, valid_to date, at scd_time, time_zone text = NULL) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE SUPPORT scd_internal.valid_at_support
RETURN valid_from <= scd_internal.as_wall(at, time_zone) AND (valid_to IS NULL OR scd_internal.as_wall(at, time_zone) < valid_to);
COMMENT ON FUNCTION scd_valid_at(date, date, scd_time, text) IS 'whether a time lies in a period of dates';
