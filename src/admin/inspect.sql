-- scd_inspect: what registration would find wrong with the rows of a table.

CREATE FUNCTION scd_internal.inspected(
    history regclass, business_key text[], valid_from text, valid_to text, is_current text, open_end timestamptz,
    inclusive_end boolean, grain text, flag_values text[], time_zone text) RETURNS scd_internal.dimensions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given record;
    d scd_internal.dimensions;
BEGIN
    PERFORM scd_internal.require_argument('history', history IS NOT NULL);
    PERFORM scd_internal.require_plain_table(history);
    PERFORM scd_internal.required_column(history, name) FROM unnest(ARRAY[valid_from, valid_to, is_current]) name WHERE name IS NOT NULL;
    SELECT history::oid AS dimension, business_key, valid_from, valid_to, is_current, open_end, inclusive_end, grain, flag_values, time_zone INTO given;
    d := scd_internal.requested(to_jsonb(given) || '{"scd_type": 2, "type1_scope": "current", "initial_from": "epoch", "surrogate": "none", "audit": false}');
    PERFORM scd_internal.require_usable_key(d), scd_internal.require_structural_types(d);
    RETURN d;
END
$$;
COMMENT ON FUNCTION scd_internal.inspected IS 'the configuration that the arguments of scd_inspect describe, checked';

CREATE FUNCTION scd_inspect(
    history regclass, business_key text[], valid_from text = 'valid_from', valid_to text = 'valid_to',
    is_current text = NULL, open_end timestamptz = NULL, inclusive_end boolean = false, grain text = NULL,
    flag_values text[] = NULL, time_zone text = 'UTC')
RETURNS TABLE (severity text, problem text, business_key text, detail text, hint text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
    SELECT severity, problem, business_key, detail, hint
    FROM scd_internal.row_problems(scd_internal.inspected($1, $2, $3, $4, $5, $6, $7, $8, $9, $10), history, errors_only => false)
$$;
COMMENT ON FUNCTION scd_inspect IS 'the problems in the rows of a history table that is not registered; changes nothing';
