-- The indexes and constraints of a dimension. All are recognised by structure, never by name,
-- so the user's own serve too, and none depends on the extension.

-- pg_get_indexdef prints an order, collation or operator class only if it is not the default.
CREATE FUNCTION scd_internal.btrees_on(relation regclass, columns text[]) RETURNS SETOF pg_index
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    SELECT * FROM pg_index
    WHERE indrelid = relation AND indisvalid
      AND indkey[:indnkeyatts - 1] = scd_internal.column_numbers(relation, columns)
      AND strpos(pg_get_indexdef(indexrelid), format(' USING btree (%s)', scd_internal.quoted(columns))) > 0
$$;
COMMENT ON FUNCTION scd_internal.btrees_on IS 'the valid B-trees on exactly these columns, in their default order';

CREATE FUNCTION scd_internal.uniqueness_statement(relation regclass, columns text[], as_primary_key boolean) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('ALTER TABLE %s ADD %s (%s)', relation,
                  CASE WHEN as_primary_key AND NOT EXISTS (
                           SELECT FROM scd_internal.members(relation) member JOIN pg_index ON indrelid = member WHERE indisprimary)
                       THEN 'PRIMARY KEY' ELSE 'UNIQUE' END,
                  scd_internal.quoted(columns))
$$;
COMMENT ON FUNCTION scd_internal.uniqueness_statement IS 'SQL for a primary key if one is wanted and the table has none, else for a unique constraint';

CREATE FUNCTION scd_internal.missing_objects(d scd_internal.dimensions)
RETURNS TABLE (problem text, object text, statement text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    lookup text[] := array_remove(d.business_key || d.valid_from, NULL);
    nonempty text := scd_internal.nonempty_test(d);
    surrogate text[] := d.surrogate_key || (SELECT d.business_key FROM pg_class WHERE oid = d.dimension AND (relkind = 'p' OR d.shard_tables IS NOT NULL));
BEGIN
    RETURN QUERY
    SELECT 'missing_guard', format('NOT NULL constraint on %I', name) COLLATE "default",
           format('ALTER TABLE %s ALTER %I SET NOT NULL', d.dimension, name) COLLATE "default"
    FROM scd_internal.columns(d.dimension) WHERE name = ANY (lookup || d.surrogate_key) AND NOT not_null;
    IF scd_internal.has_foreign_partitions(d.dimension) THEN
        RETURN;
    END IF;

    RETURN QUERY
    SELECT 'missing_guard', 'CHECK against empty periods',
           format('ALTER TABLE %s ADD CONSTRAINT %I CHECK %s', d.dimension, scd_internal.free_name(d.dimension, 'period'), nonempty)
    WHERE d.scd_type = 2 AND NOT EXISTS (
        SELECT FROM pg_constraint
        WHERE conrelid = d.dimension AND contype = 'c' AND convalidated AND pg_get_expr(conbin, conrelid) = nonempty);

    RETURN QUERY
    SELECT 'missing_index', format('unique index on (%s)', scd_internal.quoted(surrogate)),
           scd_internal.uniqueness_statement(d.dimension, surrogate, as_primary_key => true)
    WHERE d.surrogate <> 'none' AND NOT EXISTS (
        SELECT FROM pg_index
        WHERE indrelid = d.dimension AND indisvalid AND indisunique AND indimmediate AND indpred IS NULL
          AND indkey[:indnkeyatts - 1] <@ scd_internal.column_numbers(d.dimension, surrogate)
          AND indkey[:indnkeyatts - 1] @> scd_internal.column_numbers(d.dimension, ARRAY[d.surrogate_key]));

    RETURN QUERY
    SELECT 'missing_index', format('unique index on (%s)', scd_internal.quoted(lookup)),
           scd_internal.uniqueness_statement(d.dimension, lookup, as_primary_key => d.surrogate = 'none')
    WHERE d.scd_type = 1 AND NOT EXISTS (
        SELECT FROM scd_internal.btrees_on(d.dimension, lookup) WHERE indpred IS NULL AND indisunique AND indimmediate);

    -- Not unique: the foreign key checks of facts wait for an update of a uniquely indexed column.
    RETURN QUERY
    SELECT 'missing_index', format('index on (%s)', scd_internal.quoted(lookup)),
           format('CREATE INDEX %I ON %s (%s); COMMENT ON INDEX %s.%1$I IS %5$L', scd_internal.free_name(d.dimension, 'lookup'), d.dimension,
                  scd_internal.quoted(lookup), relnamespace::regnamespace, scd_internal.own_index_comment())
    FROM pg_class WHERE oid = d.dimension AND d.scd_type = 2 AND NOT EXISTS (SELECT FROM scd_internal.btrees_on(d.dimension, lookup) WHERE indpred IS NULL);

    RETURN QUERY
    SELECT 'missing_index', format('unique index on (%s) over the open versions', scd_internal.quoted(d.business_key)),
           format('CREATE UNIQUE INDEX %I ON %s (%s) WHERE %s; COMMENT ON INDEX %s.%1$I IS %6$L', scd_internal.free_name(d.dimension, 'open'), d.dimension,
                  scd_internal.quoted(d.business_key), scd_internal.open_index_predicate(d), relnamespace::regnamespace, scd_internal.own_index_comment())
    FROM pg_class WHERE oid = d.dimension AND d.triggers AND NOT EXISTS (SELECT FROM scd_internal.open_version_indexes(d));

    RETURN QUERY
    SELECT 'missing_guard', 'exclusion constraint against overlapping versions', scd_internal.exclusion_statement(d)
    WHERE d.guard = 'exclusion' AND NOT EXISTS (SELECT FROM scd_internal.exclusion_guards(d));
END
$$;
COMMENT ON FUNCTION scd_internal.missing_objects IS 'the indexes and constraints that a dimension lacks, with the SQL that makes each';

CREATE FUNCTION scd_internal.open_version_indexes(d scd_internal.dimensions) RETURNS SETOF regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' SET timezone = 'UTC' AS $$
    SELECT indexrelid::regclass FROM scd_internal.btrees_on(d.dimension, d.business_key)
    WHERE indisunique AND pg_get_expr(indpred, indrelid) = scd_internal.open_index_predicate(d)
$$;
COMMENT ON FUNCTION scd_internal.open_version_indexes IS 'the unique indexes on the key over open versions, which ON CONFLICT needs';

CREATE FUNCTION scd_internal.own_index_comment() RETURNS text
LANGUAGE sql IMMUTABLE RETURN 'made by scd';
COMMENT ON FUNCTION scd_internal.own_index_comment IS 'what tells an index of scd from one of the user''s with the same definition';
