-- Surrogate keys: computed from the key, or drawn from a sequence.

CREATE FUNCTION scd_surrogate(VARIADIC "any") RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_surrogate';
COMMENT ON FUNCTION scd_surrogate IS 'a key that is computed from its arguments and sorts as they do';

CREATE FUNCTION scd_internal.surrogate(VARIADIC "any") RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_surrogate';
COMMENT ON FUNCTION scd_internal.surrogate IS 'scd_surrogate under a name that never changes';

CREATE FUNCTION scd_internal.surrogate_call(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('scd_internal.surrogate(%s)', scd_internal.quoted(array_remove(d.business_key || d.valid_from, NULL)))
$$;
COMMENT ON FUNCTION scd_internal.surrogate_call IS 'SQL for the deterministic surrogate key of a row';

CREATE FUNCTION scd_internal.numbered_columns(d scd_internal.dimensions) RETURNS TABLE (name text, sequence regclass)
LANGUAGE sql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp AS $$
    SELECT name, pg_get_serial_sequence(d.dimension::text, name)::regclass FROM scd_internal.columns(d.dimension)
    WHERE name IN (d.surrogate_key, scd_internal.derived_column(d, 'entity')) AND type = ANY ('{bigint,integer,smallint}'::regtype[])
$$;
COMMENT ON FUNCTION scd_internal.numbered_columns IS 'the surrogate key and the entity if they are integers, each with its own sequence or NULL';

-- Rows that were copied in or replicated bring their numbers, and leave the sequence behind.
CREATE FUNCTION scd_internal.advance_surrogate(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbered record;
    used bigint;
BEGIN
    FOR numbered IN SELECT * FROM scd_internal.numbered_columns(d) JOIN pg_sequence ON seqrelid = sequence WHERE seqincrement > 0 LOOP
        EXECUTE format('SELECT max(%I) FROM %s', numbered.name, d.dimension) INTO used;
        EXECUTE format('SELECT setval($1, $2) FROM %s WHERE $2 >= last_value', numbered.sequence) USING numbered.sequence, used;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.advance_surrogate IS 'moves the sequences of the surrogate key and the entity past the numbers in use';
