-- The options that a flow stores for its loads.

CREATE FUNCTION scd_internal.flow_options(options jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    valid text[] := ARRAY(SELECT name FROM scd_internal.load_options() WHERE in_flows);
    declared regtype;
    option record;
    checked jsonb := '{}';
BEGIN
    IF jsonb_typeof(options) <> 'object' THEN
        RAISE EXCEPTION 'options must be a JSON object'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'For example: {"effective": "updated_at"}.';
    END IF;
    FOR option IN SELECT * FROM jsonb_each(options) LOOP
        SELECT type INTO declared FROM scd_internal.load_options() WHERE name = lower(option.key) AND in_flows;
        IF lower(option.key) = 'again' THEN
            option.value := coalesce(to_jsonb((option.value #>> '{}')::boolean), 'null');
        ELSIF NOT FOUND THEN
            RAISE EXCEPTION 'unknown option "%"', option.key
                USING ERRCODE = 'invalid_parameter_value',
                      HINT = format('Valid options are %s.', array_to_string(valid, ', '));
        ELSIF checked ? lower(option.key)
              OR jsonb_typeof(option.value) IN ('object', 'array') AND declared::text NOT IN ('jsonb', 'text[]') THEN
            RAISE EXCEPTION 'option "%" takes one string or number', option.key
                USING ERRCODE = 'invalid_parameter_value';
        ELSIF declared = 'timestamptz'::regtype THEN
            -- Later runs may have another time zone.
            option.value := coalesce(to_jsonb(scd_internal.time_in(textout(option.value #>> '{}'))), 'null');
        ELSIF jsonb_typeof(option.value) = 'string' AND declared::text IN ('jsonb', 'text[]') THEN
            option.value := CASE declared::text WHEN 'jsonb' THEN (option.value #>> '{}')::jsonb ELSE to_jsonb((option.value #>> '{}')::text[]) END;
        END IF;
        checked := checked || jsonb_build_object(lower(option.key), option.value);
    END LOOP;
    RETURN checked - ARRAY(SELECT key FROM jsonb_each(checked) WHERE value = 'null');
END
$$;
COMMENT ON FUNCTION scd_internal.flow_options IS 'options as they are stored, or 22023 for one that a flow cannot have';

CREATE FUNCTION scd_internal.with_key_renamed(object jsonb, former text, present text) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_object_agg(CASE WHEN key = former OR NOT object ? former AND lower(key) = lower(former) THEN present ELSE key END, value)
    FROM jsonb_each(CASE jsonb_typeof(object) WHEN 'object' THEN object END)
$$;
COMMENT ON FUNCTION scd_internal.with_key_renamed IS 'a JSON object with the key for a column replaced; NULL if it has no keys';

CREATE FUNCTION scd_internal.with_value_renamed(value jsonb, relation regclass, former text, present text) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN value = to_jsonb(former)
                  OR lower(value #>> '{}') = lower(former) AND coalesce(scd_internal.column_named(relation, value #>> '{}'), present) = present
                THEN to_jsonb(present) ELSE value END
$$;
COMMENT ON FUNCTION scd_internal.with_value_renamed IS 'a JSON string, with the new name if it names a renamed column';

-- Other options know a column that "rename" covers by its new name, which stays.
CREATE FUNCTION scd_internal.options_after_rename(options jsonb, source regclass, former text, present text) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN rename <> options -> 'rename' THEN jsonb_set(options, '{rename}', rename)
                ELSE options || coalesce(followed, '{}') || jsonb_strip_nulls(jsonb_build_object(
                    'formats', scd_internal.with_key_renamed(options -> 'formats', former, present))) END
    FROM scd_internal.with_key_renamed(options -> 'rename', former, present) rename,
         (SELECT jsonb_object_agg(key, scd_internal.with_value_renamed(value, source, former, present)) FROM jsonb_each(options)
          WHERE key IN (SELECT o.name FROM scd_internal.load_options() o WHERE o.names_column)) names(followed)
$$;
COMMENT ON FUNCTION scd_internal.options_after_rename IS 'a flow''s options once a column of its source has another name';

CREATE FUNCTION scd_internal.options_after_target_rename(options jsonb, target regclass, former text, present text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed jsonb := jsonb_build_object(
        'scope', CASE jsonb_typeof(options -> 'scope')
                 WHEN 'array' THEN (SELECT jsonb_agg(scd_internal.with_key_renamed(cell, former, present))
                                    FROM jsonb_array_elements(options -> 'scope') cell)
                 ELSE scd_internal.with_key_renamed(options -> 'scope', former, present) END,
        'backfill', (SELECT jsonb_agg(scd_internal.with_value_renamed(name, target, former, present))
                     FROM jsonb_path_query(options, 'strict $.backfill[*]', silent => true) name),
        'rename', (SELECT jsonb_object_agg(entry ->> 'key', scd_internal.with_value_renamed(entry -> 'value', target, former, present))
                   FROM jsonb_path_query(options, 'strict $.rename.keyvalue()', silent => true) entry));
BEGIN
    -- Other options know a column that "rename" covers by the name that it gives.
    IF followed -> 'rename' <> options -> 'rename' THEN
        followed := followed || jsonb_build_object('formats', scd_internal.with_key_renamed(options -> 'formats', former, present))
            || (SELECT jsonb_object_agg(name, scd_internal.with_value_renamed(options -> name, target, former, present))
                FROM scd_internal.load_options() WHERE names_column);
    END IF;
    RETURN options || (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(followed) WHERE value <> 'null');
END
$$;
COMMENT ON FUNCTION scd_internal.options_after_target_rename IS 'a flow''s options once a column of its target has another name';
