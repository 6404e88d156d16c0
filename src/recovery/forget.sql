-- Reading a key that is given as a JSON object.

CREATE FUNCTION scd_internal.key_texts(relation regclass, given jsonb, argument text = 'business_key') RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key_columns text[] := (scd_internal.registered(relation)).business_key;
    named text[];
BEGIN
    IF jsonb_typeof(given) = 'object' THEN
        named := ARRAY(SELECT scd_internal.required_column(relation, field.key) FROM jsonb_each(given) field WHERE value <> 'null');
    END IF;
    IF (named @> key_columns AND cardinality(named) = cardinality(key_columns)) IS NOT TRUE THEN
        RAISE EXCEPTION 'argument "%" must be an object with a value for each key column of %, and no others', argument, relation
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = format('Write it as ''{%s}''.', (SELECT string_agg(to_json(name)::text || ': ...', ', ') FROM unnest(key_columns) name));
    END IF;
    RETURN QUERY
    SELECT CASE WHEN atttypid = 'jsonb'::regtype THEN value::text
                WHEN jsonb_typeof(value) = 'array' AND (SELECT typcategory = 'A' FROM pg_type WHERE oid = atttypid)
                THEN (SELECT elements::text FROM jsonb_to_record(jsonb_build_object('elements', value)) x(elements text[]))
                ELSE value #>> '{}' END
    FROM jsonb_each(given) field
    JOIN pg_attribute ON attrelid = relation AND attname = scd_internal.column_named(relation, field.key)
    WHERE value <> 'null'
    ORDER BY array_position(key_columns, attname::text COLLATE "default");
END
$$;
COMMENT ON FUNCTION scd_internal.key_texts IS 'the values of a business key that is given as a JSON object, in the order of its columns';
