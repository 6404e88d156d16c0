-- From the arguments of scd_register to a configuration.

CREATE FUNCTION scd_internal.guard_option(d scd_internal.dimensions, given text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF given IS NULL THEN
        RETURN d.guard;
    ELSIF d.scd_type = 1 THEN
        RAISE EXCEPTION 'a type 1 dimension has no guard' USING ERRCODE = 'invalid_parameter_value',
            HINT = 'Leave the argument out: a unique index keeps one row for each key.';
    END IF;
    RETURN scd_internal.choice('guard', given, 'exclusion', 'trigger');
END
$$;
COMMENT ON FUNCTION scd_internal.guard_option IS 'the guard that an argument asks for; NULL keeps the present one';

CREATE FUNCTION scd_internal.requested(arguments jsonb) RETURNS scd_internal.dimensions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given scd_internal.dimensions := jsonb_populate_record(NULL::scd_internal.dimensions, arguments);
    d scd_internal.dimensions := scd_internal.default_row('scd_dimensions', NULL::scd_internal.dimensions);
    used_twice text;
    -- The exclusion guard also indexes a hash and the period.
    most_key_columns CONSTANT integer := current_setting('max_index_keys')::integer - 2;
BEGIN
    PERFORM scd_internal.require_argument('business_key', given.business_key IS NOT NULL),
            scd_internal.require_argument('audit', given.audit IS NOT NULL);
    d.dimension := given.dimension;
    d.format := scd_internal.stored_format();
    d.business_key := scd_internal.listed_columns(d, 'business_key', given.business_key);
    IF d.business_key = '{}' THEN
        RAISE EXCEPTION 'business_key must name at least one column' USING ERRCODE = 'invalid_parameter_value',
            HINT = 'Name the columns that identify an entity in the source, as in ''{customer_id}''.';
    ELSIF cardinality(d.business_key) > most_key_columns THEN
        RAISE EXCEPTION 'a business key can have at most % columns', most_key_columns USING ERRCODE = 'too_many_columns',
            HINT = 'Name only the columns that identify an entity, or combine them into one.';
    END IF;
    d.scd_type := scd_internal.choice('scd_type', given.scd_type::text, '1', '2');
    d.type1_scope := scd_internal.choice('type1_scope', given.type1_scope, 'current', 'all');
    d := scd_internal.with_period(d, given);
    d.surrogate := scd_internal.choice('surrogate', coalesce(given.surrogate, CASE d.scd_type WHEN 2 THEN 'identity' ELSE 'none' END),
                                       'identity', 'deterministic', 'default', 'none');
    IF d.surrogate <> 'none' THEN
        d.surrogate_key := scd_internal.column_to_be(d.dimension, 'surrogate_key', given.surrogate_key);
    END IF;
    d.guard := scd_internal.guard_option(d, given.guard);
    d.audit := given.audit;
    d.side_schema := scd_internal.side_schema_named(given.side_schema);

    SELECT name INTO used_twice FROM unnest(scd_internal.structural_columns(d)) name GROUP BY name HAVING count(*) > 1;
    IF FOUND THEN
        RAISE EXCEPTION 'column "%" is given two roles', used_twice USING ERRCODE = 'invalid_parameter_value',
            HINT = 'Name different columns in business_key, valid_from, valid_to, is_current and surrogate_key.';
    END IF;

    d.added_columns := CASE WHEN given.type1 IS NOT NULL AND given.type2 IS NOT NULL THEN 'unmanaged'
                            WHEN given.type2 IS NOT NULL OR d.scd_type = 1 THEN 'type1' ELSE 'type2' END;
    RETURN scd_internal.with_lists(scd_internal.with_derived(d, given.derived), given.type1, given.type2, given.type0, given.type1_all);
END
$$;
COMMENT ON FUNCTION scd_internal.requested IS 'the configuration that the arguments of scd_register describe, checked';

CREATE FUNCTION scd_internal.settings(d scd_internal.dimensions) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
    SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(d))
    WHERE key IN ('business_key', 'type2', 'type1', 'scd_type', 'type1_scope', 'valid_from', 'valid_to', 'is_current',
                  'open_end', 'initial_from', 'surrogate', 'surrogate_key', 'guard', 'audit', 'time_zone',
                  'grain', 'inclusive_end', 'flag_values', 'type0', 'type1_all', 'derived', 'side_schema')
$$;
COMMENT ON FUNCTION scd_internal.settings IS 'the part of a configuration that the arguments of scd_register decide';
