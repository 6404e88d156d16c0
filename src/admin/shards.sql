-- Configuring a dimension that has shards, on its coordinator. shard_requests.sql has the other end.

-- Each part is parsed as what it claims to be, since it comes from another server.
CREATE FUNCTION scd_internal.add_missing_columns(relation regclass, definitions jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    additions text;
BEGIN
    SELECT string_agg(format('ADD %I %s%s', c ->> 'name', format_type((c ->> 'type')::regtype, (c ->> 'typmod')::integer),
                             ' COLLATE ' || (c ->> 'collation')::regcollation), ', ' ORDER BY n)
    INTO additions FROM jsonb_array_elements(definitions) WITH ORDINALITY given(c, n)
    WHERE c ->> 'name' NOT IN (SELECT name FROM scd_internal.columns(relation));
    IF additions IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', relation, additions);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.add_missing_columns IS 'gives a table those of the columns that it lacks';

CREATE FUNCTION scd_internal.number_floors(d scd_internal.dimensions) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(key, used), '{}') FROM (
        SELECT key, max(value::bigint)
        FROM scd_internal.ask_shards(d.dimension, 'numbers', jsonb_build_object(
                 'configuration', to_jsonb(d) - 'dimension', 'shape', scd_internal.column_shapes(d.dimension))),
             jsonb_each_text(answer)
        GROUP BY key) highest(key, used)
$$;
COMMENT ON FUNCTION scd_internal.number_floors IS 'the highest surrogate key and entity number on any shard, after checking the shards'' columns';

-- The only time that keys of stored rows cross the network.
CREATE FUNCTION scd_internal.require_rows_in_place(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shard record;
    culprit text;
BEGIN
    FOR shard IN SELECT * FROM scd_internal.shards(d.dimension) LOOP
        -- The constraint names a local table, so OFFSET keeps it from being sent along.
        EXECUTE format('SELECT ROW(%s)::text FROM (SELECT %1$s FROM %s OFFSET 0) keys WHERE NOT %s LIMIT 1',
                       scd_internal.quoted(d.business_key), shard.partition,
                       coalesce(pg_get_partition_constraintdef(shard.partition), 'true')) INTO culprit;
        IF culprit IS NOT NULL THEN
            RAISE EXCEPTION 'shard % holds a key that belongs to another', shard.label USING ERRCODE = 'check_violation',
                DETAIL = format('Key (%s)=%s.', scd_internal.quoted(d.business_key), culprit),
                HINT = 'Move or delete such rows on the shard. Queries through the coordinator would miss them.';
        END IF;
    END LOOP;
    IF d.surrogate IN ('identity', 'default') THEN
        EXECUTE format('SELECT %I::text FROM %s GROUP BY %1$I HAVING count(*) > 1 LIMIT 1', d.surrogate_key, d.dimension) INTO culprit;
        IF culprit IS NOT NULL THEN
            RAISE EXCEPTION 'surrogate key % is used on more than one shard of %', culprit, d.dimension
                USING ERRCODE = 'unique_violation', HINT = 'Renumber those rows, or register with a new column as surrogate_key.';
        END IF;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.require_rows_in_place IS 'refuses a row on the wrong shard, and a surrogate key that two shards use';

CREATE FUNCTION scd_internal.register_shards(given scd_internal.dimensions, d scd_internal.dimensions, repair boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_new boolean := NOT scd_internal.is_registered(d.dimension);
    registered record;
    aligned bigint;
BEGIN
    PERFORM scd_internal.require_no_facts(d.dimension), scd_internal.require_key_partitioning(d), scd_internal.create_channels(d);
    -- In the form that a session in UTC, as a shard's is, reads back the same.
    given.open_end := d.open_end;
    given.initial_from := d.initial_from;
    SELECT answer -> 'columns' AS columns, answer ->> 'guard' AS guard INTO registered
    FROM scd_internal.ask_shards(d.dimension, 'register', jsonb_build_object(
        'given', to_jsonb(given) || jsonb_build_object('dimension', NULL, 'repair', repair), 'floors', scd_internal.number_floors(d)));

    IF is_new THEN
        PERFORM scd_internal.add_missing_columns(d.dimension, registered.columns);
        d.guard := registered.guard;
        d.triggers := false;
        PERFORM scd_internal.enter_in_catalog(d);
    ELSE
        PERFORM scd_internal.register_again(d);
    END IF;
    PERFORM scd_internal.require_rows_in_place(d);

    -- Shards may bring revisions of their own, which this coordinator cannot restore.
    IF is_new OR EXISTS (SELECT FROM scd_internal.ask_shards(d.dimension, 'check', '{"briefly": true}') WHERE answer -> 'coordinated' = '0') THEN
        aligned := scd_internal.align_shards(d.dimension);
        UPDATE scd_internal.dimensions SET audit_from = aligned, audit_from_at = clock_timestamp(), audit_from_reason = 'the shards were registered'
        WHERE dimension = d.dimension AND audit_from < aligned;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.register_shards IS 'registers each shard of a table, and then the table as their coordinator';

CREATE FUNCTION scd_internal.alter_shards(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
BEGIN
    PERFORM FROM scd_internal.ask_shards(relation, 'alter', jsonb_build_object(
        'configuration', to_jsonb(d) - 'dimension', 'floors', CASE WHEN scd_internal.derived_column(d, 'entity') IS NOT NULL THEN scd_internal.number_floors(d) END))
    WHERE answer ? 'underived';
    IF FOUND THEN
        PERFORM scd_internal.derive_all(relation);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.alter_shards IS 'gives the shards of a dimension the settings of their coordinator';
