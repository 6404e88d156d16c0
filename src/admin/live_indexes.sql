-- The indexes that a history has for its readers.

CREATE FUNCTION scd_internal.has_index_on(relation regclass, leading_columns text[]) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid = relation AND relam = (SELECT oid FROM pg_am WHERE amname = 'btree') AND indnkeyatts >= cardinality(leading_columns)
          AND (indpred IS NULL OR pg_get_expr(indpred, indrelid) IN (format('(%I IS NOT NULL)', leading_columns[1]), '(details ? ''comment''::text)'))
          AND leading_columns <@ ARRAY(SELECT name FROM scd_internal.columns(relation) WHERE number = ANY (indkey[:cardinality(leading_columns) - 1])))
$$;
COMMENT ON FUNCTION scd_internal.has_index_on IS 'whether a B-tree begins with these columns, in any order';

-- Building an index keeps the application's writers waiting, which a migration may have taken care to avoid.
CREATE FUNCTION scd_internal.index_foreign_keys(d scd_internal.dimensions, only_if_small boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns text[];
BEGIN
    FOR columns IN
        SELECT array_agg(name ORDER BY array_position(conkey, number))
        FROM pg_constraint JOIN scd_internal.columns(d.live_table) ON number = ANY (conkey)
        WHERE conrelid = d.live_table AND contype = 'f' GROUP BY oid ORDER BY count(*) DESC, 1
    LOOP
        CONTINUE WHEN NOT columns <@ d.live_columns OR NOT scd_internal.has_index_on(d.live_table, columns)
                      OR scd_internal.has_index_on(d.dimension, columns);
        IF only_if_small AND (SELECT sum(pg_relation_size(member)) FROM scd_internal.partition_tree(d.dimension)) > pg_size_bytes('32MB') THEN
            RAISE NOTICE 'history % has no index for the foreign key (%)', d.dimension, scd_internal.quoted(columns)
                USING HINT = format('Run CREATE INDEX CONCURRENTLY ON %s (%s).', d.dimension, scd_internal.quoted(columns));
        ELSE
            EXECUTE format('CREATE INDEX ON %s (%s)', d.dimension, scd_internal.quoted(columns));
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.index_foreign_keys IS 'gives a history an index for each foreign key that has one in its live table';

CREATE FUNCTION scd_internal.index_activity(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted record;
BEGIN
    FOR wanted IN
        SELECT * FROM scd_internal.derived_column(d, 'opened_by') opener, scd_internal.derived_column(d, 'closed_by') closer, LATERAL (VALUES
            (d.dimension, ARRAY[d.valid_from], NULL), (d.dimension, ARRAY[opener, d.valid_from], NULL),
            (d.dimension, ARRAY[d.valid_to], quote_ident(d.valid_to) || ' IS NOT NULL'),
            (d.dimension, ARRAY[closer, d.valid_to], quote_ident(closer) || ' IS NOT NULL'),
            (d.log_table, '{changed_at}', 'details ? ''comment''')) i(relation, columns, test)
        WHERE columns[1] IS NOT NULL AND NOT scd_internal.has_index_on(relation, columns)
    LOOP
        EXECUTE format('CREATE INDEX ON %s (%s) %s', wanted.relation, scd_internal.quoted(wanted.columns), 'WHERE ' || wanted.test);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.index_activity IS 'gives a history the indexes by which scd_activity finds the changes of a period or an actor';
