-- Packed marks, whose form pack.h describes.

CREATE FUNCTION scd_internal.marks_of_pack(packed bytea, key_columns integer) RETURNS TABLE (key text[], at timestamptz)
    LANGUAGE c STRICT IMMUTABLE AS 'MODULE_PATHNAME', 'scd_marks_of_pack';
COMMENT ON FUNCTION scd_internal.marks_of_pack IS 'the marks in a row of a state table';

CREATE FUNCTION scd_internal.unpack_marks(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF d.state_table = ANY (scd_internal.verified_side_tables(d)) THEN
        EXECUTE format('WITH pack AS (DELETE FROM %s WHERE starts_with(name, ''packed'') RETURNING packed) '
                       'INSERT INTO %s SELECT %s, at FROM pack, scd_internal.marks_of_pack(packed, $1) ON CONFLICT DO NOTHING',
                       d.state_table, d.marks_table,
                       (SELECT string_agg(format('key[%s]::%s', attnum, atttypid::regtype), ', ' ORDER BY attnum) FROM pg_attribute
                        WHERE attrelid = d.marks_table AND attnum BETWEEN 1 AND cardinality(d.business_key) AND NOT attisdropped))
            USING cardinality(d.business_key);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.unpack_marks IS 'turns all packed marks into rows of the marks table, without a revision';
