-- A key that given.c has read, for queries.

CREATE FUNCTION scd_internal.key_literals(relation regclass, columns text[], key text[]) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT format('%L::%s', value, (scd_internal.value_type_in(relation, name)).name_sql) FROM unnest(columns, key) k(name, value))
$$;
COMMENT ON FUNCTION scd_internal.key_literals IS 'the values of a key as SQL, with the types of these columns';

CREATE FUNCTION scd_internal.one_key_sql(dimension regclass, key text[]) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'SELECT ' || string_agg(format('%s AS %I', literal, name), ', ')
    FROM scd_internal.registered(dimension) d,
         unnest(d.business_key, scd_internal.key_literals(d.dimension, d.business_key, key)) k(name, literal)
$$;
COMMENT ON FUNCTION scd_internal.one_key_sql IS 'a query whose one row is a key of a dimension';

CREATE FUNCTION scd_internal.given_key(dimension regclass, business_key jsonb) RETURNS text[]
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_given_key_texts';
COMMENT ON FUNCTION scd_internal.given_key IS 'the values of a key as a load would read them, in texts that mean the same under any settings';
