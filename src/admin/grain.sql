-- Changing the grain of a dimension.

CREATE FUNCTION scd_internal.with_grain(d scd_internal.dimensions, given text) RETURNS scd_internal.dimensions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    finer scd_internal.dimensions := d;
    grains text[] := scd_internal.possible_grains(d);
BEGIN
    finer.grain := scd_internal.grain_option(d, coalesce(given, d.grain));
    IF finer.grain = d.grain THEN
        RETURN d;
    ELSIF d.inclusive_end OR array_position(grains, finer.grain) > array_position(grains, d.grain) THEN
        RAISE EXCEPTION 'cannot change the grain of % from % to %', d.dimension, d.grain, finer.grain
            USING ERRCODE = 'feature_not_supported',
                  DETAIL = 'Stored periods keep their meaning only under a finer grain, and only if their ends are exclusive.',
                  HINT = 'Call scd_unregister, and register again with that grain; repair => true cuts times down to it.';
    END IF;
    -- Parted from its mark, the start of such a version would pass for a whole row, and stop late values.
    PERFORM scd_internal.fail('55000', format('cannot make the grain of %s finer while it has marks of partial rows or change events', d.dimension),
                              hint => format('First call scd_prune with marks_before => %L.', at + interval '1 microsecond'))
    FROM scd_internal.last_detail_within_grain(d) at WHERE at IS NOT NULL;
    -- A default of the user's own stays.
    IF EXISTS (SELECT FROM pg_attrdef WHERE adrelid = d.dimension AND adnum = ANY (scd_internal.column_numbers(d.dimension, ARRAY[d.valid_from]))
                 AND pg_get_expr(adbin, adrelid) = scd_internal.as_printed(d.dimension, scd_internal.period_now(d))) THEN
        EXECUTE format('ALTER TABLE %s ALTER %I SET DEFAULT %s', d.dimension, d.valid_from, scd_internal.period_now(finer));
    END IF;
    RETURN finer;
END
$$;
COMMENT ON FUNCTION scd_internal.with_grain IS 'a configuration with a finer grain, to which the default of valid_from has been fitted; NULL keeps the grain';
