-- The SQL that restates a link. It runs on the caller's search_path, so every name in it is qualified.

CREATE FUNCTION scd_internal.is_indexed_by(relation regclass, columns text[]) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_am am ON am.oid = c.relam
        WHERE i.indrelid = relation AND i.indisvalid AND i.indpred IS NULL AND am.amname = 'btree'
          AND columns <@ ARRAY(SELECT a.attname::text COLLATE "default"
                               FROM generate_series(0, least(cardinality(columns), i.indnkeyatts) - 1) n
                                    JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = i.indkey[n]
                               WHERE a.attcollation = i.indcollation[n]))
$$;
COMMENT ON FUNCTION scd_internal.is_indexed_by IS 'whether a B-tree starts with these columns, in any order';

CREATE FUNCTION scd_internal.can_seek_facts(link scd_internal.links, d scd_internal.dimensions) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.is_indexed_by(link.fact, link.business_key)
           AND bool_and(scd_internal.compare_alike(ours.base, theirs.base)
                        AND ours.collation_sql IS NOT DISTINCT FROM theirs.collation_sql)
    FROM unnest(d.business_key, link.business_key) k(dimension_column, fact_column),
         scd_internal.value_type_in(link.dimension, k.dimension_column) theirs,
         scd_internal.value_type_in(link.fact, k.fact_column) ours
$$;
COMMENT ON FUNCTION scd_internal.can_seek_facts IS 'whether an index finds the facts of one business key';

CREATE FUNCTION scd_internal.columns_near(relation oid) RETURNS TABLE (relid oid, type oid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT attrelid, atttypid FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid = ANY (
        relation || ARRAY(SELECT unnest(ARRAY[fact, dimension])::oid FROM scd_internal.links WHERE relation IN (fact, dimension)));
END
$$;
COMMENT ON FUNCTION scd_internal.columns_near IS 'the types in a table, and in those that are one link away';

CREATE FUNCTION scd_internal.fact_keys_sql(link scd_internal.links) RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT format('f.%I', c) FROM unnest(link.business_key) c)
$$;
COMMENT ON FUNCTION scd_internal.fact_keys_sql IS 'the business key columns of a link, in a table that is called f';

CREATE FUNCTION scd_internal.copies_sql(link scd_internal.links, key_sql text) RETURNS TABLE (column_name text, value_sql text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT key, format('(SELECT copied.%I FROM %s copied WHERE copied.%I OPERATOR(pg_catalog.=) %s)', value, link.dimension, surrogate_key, key_sql)
    FROM jsonb_each_text(link.copy) JOIN scd_internal.dimensions ON dimension = link.dimension
$$;
COMMENT ON FUNCTION scd_internal.copies_sql IS 'SQL for each column that a link copies from the version with some surrogate key';

CREATE FUNCTION scd_internal.correction_sql(link scd_internal.links, alias text, few_facts boolean, keys text[],
                                            OUT join_sql text, OUT wrong_sql text, OUT value_sql text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.linked_dimension(link);
    stored text := format('f.%I', link.key_column);
    lookup record := scd_internal.lookup_sql(link, alias, keys, 'f.' || quote_ident(link.at), few_facts);
BEGIN
    join_sql := lookup.join_sql;
    -- IS DISTINCT FROM would find its operator through search_path.
    wrong_sql := format('CASE WHEN %s IS NULL THEN %s IS NOT NULL ELSE (%1$s OPERATOR(pg_catalog.=) %2$s) IS NOT TRUE END', stored, lookup.expected_sql);
    IF link.at IS NULL AND d.scd_type = 2 THEN
        -- The fact got the version that was open at its load, and any version of its key may be that one.
        wrong_sql := format('(SELECT true FROM %s held WHERE %s AND held.%I OPERATOR(pg_catalog.=) %s LIMIT 1) IS NULL AND %s',
                            link.dimension, scd_internal.same_key_sql(link, d, 'held', keys), d.surrogate_key, stored, wrong_sql);
    END IF;
    value_sql := format('CASE WHEN %s THEN %s ELSE %s END', wrong_sql, lookup.stored_sql, stored);
    SELECT concat('(', wrong_sql, ' OR NOT pg_catalog.record_image_eq(ROW(' || string_agg(format('f.%I', column_name), ', ') || '), ROW('
                                  || string_agg(c.value_sql, ', ') || '))', ')')
    INTO wrong_sql FROM scd_internal.copies_sql(link, stored) c;
END
$$;
COMMENT ON FUNCTION scd_internal.correction_sql IS 'SQL for whether a link of fact f or a column that it copies is wrong, and for the right key';

-- fact f LEFT JOIN <each version>, LATERAL (SELECT WHERE <wrong>) WHERE <not plainly right>
--
-- Within the join, the cost of probes that few rows need would hide from the planner what a hash join saves.
CREATE FUNCTION scd_internal.stale_facts_sql(links scd_internal.links[], few_facts boolean) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s f%s, LATERAL (SELECT WHERE %s OFFSET 0) wrong WHERE (%s)', links[1].fact,
                  string_agg(c.join_sql, ''), string_agg(c.wrong_sql, ' OR '),
                  string_agg(CASE WHEN c.join_sql IS NULL THEN 'true'
                                  ELSE format('(f.%I OPERATOR(pg_catalog.=) d%s.%I) IS NOT TRUE', links[n].key_column, n, d.surrogate_key) END
                             || coalesce(copies.differ_sql, ''), ' OR '))
    FROM generate_subscripts(links, 1) n, scd_internal.registered(links[n].dimension) d,
         scd_internal.correction_sql(links[n], 'd' || n, few_facts, scd_internal.fact_keys_sql(links[n])) c,
         LATERAL (SELECT string_agg(format(' OR NOT pg_catalog.record_image_eq(ROW(f.%I), ROW(d%s.%I))', key, n, value), '')
                  FROM jsonb_each_text(links[n].copy) WHERE c.join_sql IS NOT NULL) copies(differ_sql)
$$;
COMMENT ON FUNCTION scd_internal.stale_facts_sql IS 'FROM and WHERE for the facts f in which one of these links is wrong';

CREATE FUNCTION scd_internal.assignments_sql(link scd_internal.links, key_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws(', ', format('%I = %s', link.key_column, key_sql), string_agg(format('%I = %s', column_name, value_sql), ', '))
    FROM scd_internal.copies_sql(link, key_sql)
$$;
COMMENT ON FUNCTION scd_internal.assignments_sql IS 'the SET list that points a fact at a version';

CREATE FUNCTION scd_internal.date_key_near(at timestamp) RETURNS integer
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN at < '0001-01-01' THEN 0 WHEN at > '9999-12-31' THEN 2147483647 ELSE to_char(at, 'YYYYMMDD')::integer END;
END
$$;
COMMENT ON FUNCTION scd_internal.date_key_near IS 'the date key of a time, or one beyond all others';

-- Two days cover any zone.
CREATE FUNCTION scd_internal.moved_period_sql(link scd_internal.links, d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format(' AND f.%I OPERATOR(pg_catalog.%s) %s', link.at, comparison,
               CASE WHEN base <> 'timestamptz'::regtype
                    THEN format('%s(%s %s)', CASE category WHEN 'N' THEN 'scd_internal.date_key_near' END, scd_internal.at_zone_sql(bound, 'UTC'), margin)
                    WHEN d.period_type <> 'timestamptz' THEN format('(%s %s)', bound, margin) ELSE bound END), '')
    FROM scd_internal.value_type_in(link.fact, link.at),
         (VALUES ('>=', 'moved.scd_since', 'OPERATOR(pg_catalog.-) interval ''2 days'''),
                 ('<=', 'moved.scd_until', 'OPERATOR(pg_catalog.+) interval ''2 days''')) ends(comparison, bound, margin)
    WHERE d.scd_type = 2 AND link.at IS NOT NULL
$$;
COMMENT ON FUNCTION scd_internal.moved_period_sql IS 'conditions, which an index can serve, that hold for every fact f in a moved period';

-- UPDATE fact f SET <key and copies> FROM moved WHERE <same key> AND <in the period> AND <wrong>
--
-- For a dimension with history, the statements only find its keys. The facts without a version are not found
-- by the key of the member that stands in, so a change of that restates all.
CREATE FUNCTION scd_internal.restatements(parent regclass)
RETURNS TABLE (fact oid, kind text, is_manual boolean, can_seek boolean, moved_sql text, all_sql text, needs_all_sql text, reaches_sql text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link scd_internal.links;
    d scd_internal.dimensions;
    child scd_internal.dimensions;
    same_key text;
    c record;
BEGIN
    FOR link IN SELECT * FROM scd_internal.links l WHERE l.dimension = parent ORDER BY l.fact, l.key_column LOOP
        d := scd_internal.linked_dimension(link);
        SELECT * INTO child FROM scd_internal.dimensions WHERE dimension = link.fact;
        fact := link.fact;
        kind := CASE WHEN FOUND THEN 'dimension' ELSE 'plain' END;
        is_manual := link.restate = 'manual';
        can_seek := scd_internal.can_seek_facts(link, d);
        same_key := scd_internal.same_key_sql(link, d, 'moved', scd_internal.fact_keys_sql(link));
        needs_all_sql := CASE WHEN link.copy IS NOT NULL AND link.missing_key IS NOT NULL THEN
            format('SELECT WHERE (SELECT true FROM %s member LEFT JOIN moved USING (%s) WHERE member.%I OPERATOR(pg_catalog.=) %L AND scd_since IS NULL) IS NULL',
                   parent, scd_internal.quoted(d.business_key), d.surrogate_key, link.missing_key) END;
        IF child.scd_type = 2 THEN
            moved_sql := scd_internal.distinct_keys_sql(link.fact, format('(SELECT f.* FROM moved JOIN %s f ON %s) f', link.fact, same_key));
            all_sql := scd_internal.distinct_keys_sql(link.fact);
            reaches_sql := NULL;
        ELSE
            same_key := concat(same_key, scd_internal.moved_period_sql(link, d));
            -- Most changes are later than all facts, and this is planned much faster than the UPDATE.
            reaches_sql := CASE WHEN can_seek THEN format('SELECT FROM moved, LATERAL (SELECT FROM %s f WHERE %s OFFSET 0) f LIMIT 1', link.fact, same_key) END;
            c := scd_internal.correction_sql(link, 'd', true, scd_internal.fact_keys_sql(link));
            all_sql := format('UPDATE %s f SET %s', link.fact, scd_internal.assignments_sql(link, c.value_sql));
            -- The CASE keeps the planner from testing every fact before the join.
            moved_sql := format('%s FROM moved WHERE %s AND CASE WHEN moved.scd_since IS NOT NULL THEN %s END', all_sql, same_key, c.wrong_sql);
            all_sql := all_sql || ' WHERE ' || c.wrong_sql;
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.restatements IS 'for each link to a dimension, the statements that restate it after some keys have moved, or all';

CREATE FUNCTION scd_internal.distinct_keys_sql(relation regclass, rows_sql text = NULL) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT DISTINCT %s FROM %s', scd_internal.quoted(business_key), coalesce(rows_sql, relation::text))
    FROM scd_internal.registered(relation)
$$;
COMMENT ON FUNCTION scd_internal.distinct_keys_sql IS 'a query for the keys of a dimension, or of some rows like its own';

CREATE FUNCTION scd_internal.doubtful_keys_sql(relation regclass) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.distinct_keys_sql(relation, CASE scd_type WHEN 1 THEN format('(SELECT f.* FROM %s) f',
               scd_internal.stale_facts_sql(ARRAY(SELECT l FROM scd_internal.links l WHERE fact = relation), false)) END)
    FROM scd_internal.registered(relation)
$$;
COMMENT ON FUNCTION scd_internal.doubtful_keys_sql IS 'a query for the keys of a linked dimension that may be out of line with its parents';

-- SELECT <time>, <keys and copies> FROM <the row> f, <its start, and each boundary of a parent within its period> ORDER BY 1 DESC
--
-- Only f reads the parameters. A rescan does not know that those have changed, but it does of f's columns.
CREATE FUNCTION scd_internal.follow_sql(relation regclass) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    child scd_internal.dimensions := scd_internal.registered(relation);
    has_history boolean := child.scd_type = 2;
    own_rows text;
    is_new text;
    width integer := (SELECT relnatts FROM pg_class WHERE oid = relation);
    link scd_internal.links;
    d scd_internal.dimensions;
    keys text[];
    alias text;
    times text := 'SELECT f.scd_since';
    lookups text := '';
    outputs jsonb := '{}';
BEGIN
    SELECT relation, relation, child.business_key INTO link.fact, link.dimension, link.business_key;
    own_rows := format('SELECT FROM %s own WHERE %s', relation, scd_internal.same_key_sql(link, child, 'own', scd_internal.fact_keys_sql(link)));
    FOR link IN SELECT * FROM scd_internal.links WHERE fact = relation ORDER BY key_column LOOP
        d := scd_internal.linked_dimension(link);
        keys := scd_internal.fact_keys_sql(link);
        alias := 'link_' || (scd_internal.column_numbers(relation, ARRAY[link.key_column]))[1];
        IF has_history AND d.scd_type = 2 THEN
            times := times || format(' UNION ALL SELECT bound.at FROM %s parent, LATERAL (VALUES (%s), (%s)) bound(at) WHERE %s'
                                     ' AND bound.at OPERATOR(pg_catalog.>) f.scd_since AND bound.at OPERATOR(pg_catalog.<) f.scd_until',
                                     link.dimension, scd_internal.period_start(d, 'parent'), scd_internal.period_end(d, 'parent'),
                                     scd_internal.same_key_sql(link, d, 'parent', keys));
        END IF;
        -- A prune keeps the versions that stored rows use. So only an earlier time, or without history another version, can have lost one.
        is_new := format('NOT EXISTS (%s AND %s)', own_rows, CASE WHEN has_history THEN scd_internal.started_test(child, 'cut.at', 'own') ELSE
            format('CASE WHEN %s IS NULL THEN true ELSE own.%I OPERATOR(pg_catalog.=) %1$s END',
                   (scd_internal.lookup_sql(link, 'd', keys, 'f.' || quote_ident(link.at), true)).found_sql, link.key_column) END);
        IF has_history THEN
            -- A rekey brings stored rows under a new key.
            is_new := format('%s AND NOT EXISTS (SELECT FROM %s own WHERE %s AND %s AND %s)', is_new, relation,
                             (SELECT string_agg(scd_internal.equality(format('own.%I', c), format('f.%I', c), base), ' AND ')
                              FROM unnest(link.business_key) c, scd_internal.value_type_in(relation, c)),
                             scd_internal.started_test(child, 'cut.at', 'own'), scd_internal.lasting_test(child, 'cut.at', 'own'));
        END IF;
        lookups := lookups || format(', LATERAL (SELECT %s OFFSET 0) %s(key)',
            CASE WHEN has_history THEN (scd_internal.lookup_sql(link, 'd', keys, 'cut.at', true, is_new_sql => is_new)).stored_sql
                 WHEN link.at IS NOT NULL THEN (scd_internal.lookup_sql(link, 'd', keys, format('f.%I', link.at), true, true, is_new)).stored_sql
                 ELSE (scd_internal.correction_sql(link, 'd', true, keys)).value_sql END, alias);
        outputs := outputs || jsonb_build_object(link.key_column, alias || '.key')
                   || (SELECT coalesce(jsonb_object_agg(column_name, value_sql), '{}') FROM scd_internal.copies_sql(link, alias || '.key'));
    END LOOP;
    RETURN format('SELECT found.* FROM (SELECT %s, $%s AS scd_since, $%s AS scd_until OFFSET 0) f, LATERAL (SELECT cut.at, %s FROM (%s) cut(at)%s OFFSET 0) found',
                  (SELECT string_agg(format('$%s AS %I', number, name), ', ') FROM scd_internal.columns(relation)), width + 1, width + 2,
                  (SELECT string_agg(format('(%s)::%s', outputs ->> name, format_type(type, typmod)), ', ' ORDER BY number)
                   FROM scd_internal.columns(relation) WHERE outputs ? name),
                  CASE WHEN has_history THEN format('SELECT DISTINCT * FROM (%s) times ORDER BY 1 DESC', times) ELSE times END, lookups || CASE WHEN has_history THEN ' ORDER BY 1 DESC' ELSE '' END);
END
$$;
COMMENT ON FUNCTION scd_internal.follow_sql IS 'a query for the values that its links give a row of a dimension, throughout its period';
