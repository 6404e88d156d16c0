-- Recording the changes that no trigger sees; see pause.c.

CREATE FUNCTION scd_internal.store_image(dimension regclass, arguments jsonb) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_store_image';
COMMENT ON FUNCTION scd_internal.store_image IS 'stores all rows, marks and state as a revision of its own, and returns that';

CREATE FUNCTION scd_internal.record_difference(dimension regclass, image bigint, same_locator boolean, operation text, arguments jsonb)
RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_record_difference';
COMMENT ON FUNCTION scd_internal.record_difference IS 'makes a revision of what has changed since an image, and says whether all its rows are gone';

CREATE FUNCTION scd_internal.slots(d scd_internal.dimensions, columns text[]) RETURNS integer[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT array_position(d.audit_columns, name) - 1 FROM unnest(columns) name WHERE name IS NOT NULL)
$$;
COMMENT ON FUNCTION scd_internal.slots IS 'where these columns lie in a stored image, from 0';
