-- Appending facts, with every link filled.
--
-- A load holds its dimensions, and a share lock on its rows of scd_links, which scd_restate locks exclusively.
-- Otherwise it could commit keys from before a change that restating has just dealt with.

CREATE FUNCTION scd_internal.describe_query(query text, OUT statement text, OUT names text[], OUT types regtype[], OUT relations oid[])
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_describe_query';
COMMENT ON FUNCTION scd_internal.describe_query IS 'one read-only SELECT without its semicolon, its columns, and all that it reads through views';

-- The planner charges every row for probes that few rows need, and would compile them in vain.
CREATE FUNCTION scd_internal.in_batches(read_sql text, write_sql text, hold_sql text = NULL, held_write_sql text = NULL, reject_sql text = NULL)
    RETURNS bigint LANGUAGE c SET jit = off AS 'MODULE_PATHNAME', 'scd_in_batches';
COMMENT ON FUNCTION scd_internal.in_batches IS
    'runs write_sql on each "batch" of the rows of read_sql, reject_sql on each row that fails, and in the end held_write_sql on those that hold_sql picked; counts the rows written';

CREATE FUNCTION scd_internal.require_links(fact regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.require_argument('fact', fact IS NOT NULL);
    SELECT scd_internal.fail('55000', format('%s has no links', fact),
                             hint => 'Link it to its dimensions with scd_link.')
    WHERE NOT EXISTS (SELECT FROM scd_internal.links l WHERE l.fact = require_links.fact);
$$;
COMMENT ON FUNCTION scd_internal.require_links IS 'raises 55000 unless the table is a linked fact table';

CREATE FUNCTION scd_internal.match_fact_columns(fact regclass, names text[])
RETURNS TABLE (column_name text, source_position integer)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    positions integer[];
BEGIN
    FOR column_name, positions IN
        SELECT a.attname, coalesce(array_agg(s.n) FILTER (WHERE s.name = a.attname), array_agg(s.n))
        FROM unnest(names) WITH ORDINALITY s(name, n)
             JOIN pg_attribute a ON a.attrelid = fact AND a.attname = scd_internal.column_named(fact, s.name)
        WHERE a.attgenerated = '' AND a.attidentity <> 'a'
          AND a.attname <> ALL (scd_internal.linked_columns(fact))
        GROUP BY a.attnum, a.attname ORDER BY a.attnum
    LOOP
        IF cardinality(positions) > 1 THEN
            RAISE EXCEPTION 'more than one source column matches column "%" of %', column_name, fact
                USING ERRCODE = 'ambiguous_column', HINT = 'Rename or leave out all but one, in a query or a view.';
        END IF;
        source_position := positions[1];
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.match_fact_columns IS
    'the columns of a fact table that a source fills, and from where';

-- Values are looked up as they will be stored, so that restating finds the same version.
CREATE FUNCTION scd_internal.link_inputs(link scd_internal.links, OUT keys text[], OUT at_sql text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT inputs[:cardinality(link.business_key)], inputs[cardinality(link.business_key) + 1]
    FROM (SELECT ARRAY(SELECT format('f.%I::', c) || (scd_internal.value_type_in(link.fact, c)).modified_sql
                       FROM unnest(link.business_key || link.at) c WHERE c IS NOT NULL)) i(inputs)
$$;
COMMENT ON FUNCTION scd_internal.link_inputs IS 'SQL for the business key and the time of a new fact f';

CREATE FUNCTION scd_internal.insert_sql(links scd_internal.links[], columns text[], rows_sql text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('INSERT INTO %s (%s) SELECT f.*%s FROM (%s%s) f(%s)', links[1].fact,
                  scd_internal.quoted(columns || array_remove(array_agg(column_name), NULL)), string_agg(', ' || value_sql, ''),
                  rows_sql, CASE WHEN count(column_name) > 0 THEN ' OFFSET 0' END, scd_internal.quoted(columns))
    FROM unnest(links) link, scd_internal.copies_sql(link, format('f.%I', link.key_column))
$$;
COMMENT ON FUNCTION scd_internal.insert_sql IS 'the statement that stores rows which have their keys, with the columns that links copy';

-- <add the members that are lacking>; INSERT INTO fact (a, b, <key columns>) SELECT f.a, f.b, <probe for each link> FROM <facts>
CREATE FUNCTION scd_internal.probing_insert_sql(links scd_internal.links[], columns text[], facts_sql text) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(string_agg(CASE WHEN link.missing = 'infer' THEN scd_internal.infer_sql(
                      link.dimension, scd_internal.unknown_keys_sql(link, lacking_sql, i.keys, i.at_sql)) || '; ' END, ''),
                  scd_internal.insert_sql(links, columns || array_agg(link.key_column), format('SELECT %s, %s FROM %s',
                      (SELECT string_agg(format('f.%I', c), ', ') FROM unnest(columns) c), string_agg(lookup.stored_sql, ', '), facts_sql)))
    FROM unnest(links) link, scd_internal.link_inputs(link) i, scd_internal.lookup_sql(link, 'd', i.keys, i.at_sql, true, is_new => true) lookup,
         -- The lookup refuses a fact whose key may be unknown only because it was pruned.
         coalesce((SELECT format('(SELECT * FROM %s WHERE %s IS NULL) f', facts_sql, lookup.found_sql) FROM scd_internal.dimensions
                   WHERE dimension = link.dimension AND coalesce(versions_from, pruned_before) IS NOT NULL), facts_sql) lacking_sql
$$;
COMMENT ON FUNCTION scd_internal.probing_insert_sql IS 'the statements that store facts f whose links are still to be looked up';

-- SELECT f.a, f.b, <lookup of each link> FROM <facts> <joins>
-- INSERT INTO fact (a, b, <key columns>) SELECT * FROM batch
--
-- A fact that may need an inferred member is held back, and looked up again once the source is read.
CREATE FUNCTION scd_internal.joining_load_sql(links scd_internal.links[], columns text[], facts_sql text, few_facts boolean,
                                              OUT read_sql text, OUT write_sql text, OUT hold_sql text, OUT held_write_sql text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts record;
BEGIN
    SELECT string_agg(format('%s AS %I', CASE links[n].missing WHEN 'infer' THEN lookup.found_sql ELSE lookup.stored_sql END,
                             links[n].key_column), ', ') AS outputs,
           array_agg(links[n].key_column) AS key_columns, string_agg(lookup.join_sql, '') AS joins,
           string_agg(format('%I IS NULL', links[n].key_column), ' OR ') FILTER (WHERE links[n].missing = 'infer') AS waits
    INTO parts
    FROM generate_subscripts(links, 1) n, scd_internal.link_inputs(links[n]) i,
         scd_internal.lookup_sql(links[n], 'd' || n, i.keys, i.at_sql, few_facts, is_new => true) lookup;

    read_sql := format('SELECT f.*, %s FROM %s%s', parts.outputs, facts_sql, parts.joins);
    write_sql := scd_internal.insert_sql(links, columns || parts.key_columns, concat('SELECT * FROM batch', ' WHERE NOT (' || parts.waits || ')'));
    IF parts.waits IS NOT NULL THEN
        hold_sql := 'SELECT * FROM batch WHERE ' || parts.waits;
        held_write_sql := scd_internal.probing_insert_sql(links, columns, 'batch f');
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.joining_load_sql IS 'the arguments of in_batches that store facts f';

-- To set bad rows aside, all that can fail is left to the write: the read gives the source as it is.
CREATE FUNCTION scd_internal.fact_load_sql(fact regclass, query text, names text[], types regtype[], options jsonb, source text,
                                           OUT read_sql text, OUT write_sql text, OUT hold_sql text, OUT held_write_sql text,
                                           OUT reject_sql text, OUT reject_number bigint, OUT columns text[], OUT unused text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_file boolean := options ->> 'query' IS NULL;
    width integer := cardinality(names) - CASE WHEN is_file THEN 2 ELSE 0 END;
    aliases text[] := ARRAY(SELECT 'c' || generate_subscripts(names, 1));
    alias text := format('s(%s, bad)', array_to_string(aliases, ', '));
    is_distributed boolean := (scd_internal.citus_table(fact)).bounds IS NOT NULL;
    renamed text[] := scd_internal.renamed(names, nullif(options -> 'rename', 'null'));
    formats text[] := scd_internal.formats_of(renamed, nullif(options -> 'formats', 'null'));
    sifts boolean := scd_internal.choice('on_error', coalesce(options ->> 'on_error', 'abort'), 'abort', 'reject') = 'reject';
    digested text := CASE WHEN (options ? 'is_direct' OR is_file) AND NOT is_distributed
                          THEN format(' WHERE scd_internal.digest_row(%L, ROW(%s)', fact,
                                      (SELECT string_agg(aliases[n], ', ' ORDER BY lower(renamed[n]) COLLATE "C") FROM generate_series(1, width) n)) END;
    links scd_internal.links[];
    converted text;
    used integer[];
    fence text;
    refusals text;
    facts_sql text;
    side regclass;
BEGIN
    PERFORM scd_internal.await_dimensions(fact);
    PERFORM scd_internal.fail('42809', format('%s is a dimension, whose rows have a key', fact), hint => 'Load it with scd_merge.')
    WHERE scd_internal.is_registered(fact);
    PERFORM scd_internal.fail('0A000', format('distributed table %s takes neither a file nor on_error => ''reject''', fact),
                              hint => 'Copy the rows into a table, and load the good ones with a query.')
    WHERE is_distributed AND (sifts OR is_file);
    SELECT array_agg(m.column_name), array_agg(m.source_position),
           string_agg(format('%s AS %I', v, m.column_name), ', '),
           -- Without it the conversion would be repeated in each place that uses its value.
           max(' OFFSET 0') FILTER (WHERE v <> 's.c' || m.source_position AND NOT is_distributed)
    INTO columns, used, converted, fence
    FROM scd_internal.match_fact_columns(fact, renamed) m,
         scd_internal.fact_value_sql(fact, m.column_name, 's.c' || m.source_position, types[m.source_position],
                                     formats[m.source_position], (options ->> 'trim_text')::boolean) v;
    unused := array_remove(ARRAY(SELECT names[n] FROM generate_series(1, width) n WHERE n <> ALL (used)), options ->> 'checkpoint_column');
    links := ARRAY(SELECT l FROM scd_internal.links l WHERE l.fact = fact_load_sql.fact ORDER BY l.key_column FOR SHARE);
    PERFORM scd_internal.fail('42703', format('the source has no column "%s", which the link of column "%s" of %s needs', c, l.key_column, l.fact),
                              format('Its columns are %s.', scd_internal.quoted(names)),
                              scd_internal.rename_advice(c, unused) || 'Or supply it in a query or a view.')
    FROM unnest(links) l, unnest(l.business_key || l.at) c WHERE c IS NOT NULL AND array_position(columns, c) IS NULL;
    PERFORM scd_internal.require_fact_columns(fact, source, columns, unused, options);

    -- Without OFFSET, the digest and the refusals would also see rows that a join of the query leaves out.
    read_sql := format(E'SELECT * FROM (SELECT *, (%s\n)::boolean IS TRUE FROM (\n%s\n) source(%s)%s) %s%s',
                       coalesce(options ->> 'reject_when', 'false'), query, scd_internal.quoted(names),
                       CASE WHEN NOT is_distributed THEN ' OFFSET 0' END, alias, digested || ')');
    refusals := concat(
        CASE WHEN is_file THEN format(' WHEN c%2$s IS NOT NULL THEN scd_internal.refuse_line(c%1$s, c%2$s)', width + 1, width + 2) END,
        CASE WHEN NOT sifts AND options ->> 'reject_when' IS NOT NULL THEN format(' WHEN bad THEN scd_internal.refuse_fact(%L, bad)', fact) END);
    facts_sql := format('(SELECT %s FROM %s %s%s%s) f', converted, CASE WHEN sifts THEN 'batch' ELSE '(' || read_sql || ')' END,
                        alias, ' WHERE CASE' || nullif(refusals, '') || ' ELSE true END', fence);
    IF options ->> 'trim_text' IS NULL THEN
        SELECT coalesce('(SELECT * FROM ' || facts_sql || ' WHERE ' || string_agg(scd_internal.unpadded_sql(link, i.keys), ' AND ') || ') f', facts_sql)
        INTO facts_sql FROM unnest(links) link, scd_internal.link_inputs(link) i;
    END IF;
    IF sifts THEN
        side := scd_internal.provide_fact_rejects(fact);
        reject_number := nextval(pg_get_serial_sequence(side::text, 'revision'));
        read_sql := format('SELECT * FROM (%s) s(%s)', read_sql, scd_internal.quoted(names));
        write_sql := scd_internal.probing_insert_sql(links, columns, facts_sql);
        reject_sql := format('INSERT INTO %s (revision, source_row, reason, data) SELECT %s, $1, $2, $3 FROM batch %s%s',
                             side, reject_number, alias, digested || ', is_rejected => true)');
    ELSE
        SELECT * INTO read_sql, write_sql, hold_sql, held_write_sql FROM scd_internal.joining_load_sql(links, columns, facts_sql, options @> '{"few_facts": true}');
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.fact_load_sql IS 'the arguments of in_batches for a fact load, the columns that it fills, and those of the source that it leaves out';

-- As one statement, so that co-located rows stay on their workers. A sum and a sample of their hashes stand in for them in the digest.
CREATE FUNCTION scd_internal.append_distributed(fact regclass, query text, read_sql text, write_sql text, digests boolean) RETURNS bigint
LANGUAGE plpgsql SET datestyle = 'ISO' AS $$
DECLARE
    hashes pg_catalog.text := pg_catalog.format(E'(SELECT pg_catalog.hashtextextended(ROW(source.*)::pg_catalog.text COLLATE "C", 0) FROM (\n%s\n) source) hashes(hash)', query);
    hash numeric;
    written bigint;
BEGIN
    IF digests THEN
        FOR hash IN EXECUTE pg_catalog.format('SELECT pg_catalog.sum(hash) FROM %s UNION ALL (SELECT hash FROM %1$s ORDER BY 1 LIMIT 63)', hashes) LOOP
            PERFORM scd_internal.digest_row(fact, ROW(hash)) WHERE hash IS NOT NULL;
        END LOOP;
    END IF;
    EXECUTE pg_catalog.format('WITH batch AS NOT MATERIALIZED (%s) %s', read_sql, write_sql);
    GET DIAGNOSTICS written = ROW_COUNT;
    RETURN written;
END
$$;
COMMENT ON FUNCTION scd_internal.append_distributed IS 'in_batches for a fact table of Citus';

CREATE FUNCTION scd_internal.fetched(query text) RETURNS SETOF record
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE query;
END
$$;
COMMENT ON FUNCTION scd_internal.fetched IS 'the rows of a query, which the planner cannot look into';

-- Or Citus would hand the conversions and the digest to its workers, which know nothing of a local table.
CREATE FUNCTION scd_internal.local_query(fact regclass, query text, types regtype[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    plan pg_catalog.jsonb;
BEGIN
    IF pg_catalog.to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL AND (scd_internal.citus_table(fact)).bounds IS NULL THEN
        EXECUTE pg_catalog.concat('EXPLAIN (FORMAT JSON) ', query) INTO plan;
    END IF;
    RETURN CASE WHEN pg_catalog.jsonb_path_exists(plan, '$.**."Custom Plan Provider" ? (@ starts with "Citus")')
                THEN pg_catalog.format('SELECT * FROM scd_internal.fetched(%L) s(%s)', query, (
                    SELECT pg_catalog.string_agg(pg_catalog.format('c%s %s', n, pg_catalog.format_type(types[n], -1)), ', ') FROM pg_catalog.generate_subscripts(types, 1) n))
                ELSE query END;
END
$$;
COMMENT ON FUNCTION scd_internal.local_query IS 'a query with the same rows, which for a local fact table come to the coordinator as they are';

-- The options are those of scd_load_facts, with a table as a query. A flow adds checkpoint_column and few_facts.
CREATE FUNCTION scd_internal.append_facts(fact regclass, options jsonb, source text = NULL, content bytea = NULL,
                                          OUT inserted bigint, OUT rejected bigint)
LANGUAGE plpgsql AS $$
DECLARE
    query pg_catalog.text := pg_catalog.jsonb_object_field_text(options, 'query');
    is_direct boolean := pg_catalog.jsonb_exists(options, 'is_direct');
    file bigint;
    load record;
BEGIN
    SELECT 0, 0 INTO inserted, rejected;
    IF query IS NULL THEN
        SELECT * INTO file, query FROM scd_internal.open_fact_file(fact, content, options);
    END IF;
    IF query IS NOT NULL THEN
        SELECT s.*, q.statement INTO load
        FROM scd_internal.describe_query(query) q,
             scd_internal.fact_load_sql(fact, scd_internal.local_query(fact, q.statement, q.types), q.names, q.types, options, source) s;
        -- A condition must not turn it into anything else.
        PERFORM scd_internal.describe_query(load.read_sql);
        IF scd_internal.quoted(load.unused) IS NOT NULL THEN
            RAISE NOTICE 'source columns not loaded into %: %', fact, scd_internal.quoted(load.unused);
        END IF;
        inserted := CASE WHEN (scd_internal.citus_table(fact)).bounds IS NULL
                         THEN scd_internal.in_batches(load.read_sql, load.write_sql, load.hold_sql, load.held_write_sql, load.reject_sql)
                         ELSE scd_internal.append_distributed(fact, load.statement, load.read_sql, load.write_sql, is_direct) END;
        IF load.reject_sql IS NOT NULL THEN
            rejected := scd_internal.report_fact_rejects(fact, load.reject_number);
        END IF;
        PERFORM scd_internal.note_fact_source(fact, source, load.columns, is_direct) WHERE inserted OPERATOR(pg_catalog.>) 0;
    END IF;
    PERFORM scd_internal.close_file(file);
END
$$;
COMMENT ON FUNCTION scd_internal.append_facts IS 'appends the rows of a query or a file to a fact table, and counts them';

CREATE PROCEDURE scd_load_facts(fact regclass, source regclass = NULL, query text = NULL,
                                reject_when text = NULL, on_error text = 'abort',
                                rename jsonb = NULL, formats jsonb = NULL, trim_text boolean = NULL,
                                missing_columns text = 'error', again boolean = false,
                                content bytea = NULL, file text = NULL, file_format text = 'csv', encoding text = 'UTF8')
LANGUAGE plpgsql AS $$
DECLARE
    name pg_catalog.text := COALESCE(pg_catalog.textcat('file ', file), scd_internal.source_name(source));
    written bigint;
BEGIN
    PERFORM scd_internal.fail('22023', 'exactly one of source, query, content and file must be given')
    WHERE pg_catalog.num_nonnulls(source, query, content, file) OPERATOR(pg_catalog.<>) 1;
    query := COALESCE(query, pg_catalog.textcat('TABLE ', source::pg_catalog.text));
    PERFORM scd_internal.require_all_rows(source), scd_internal.begin_direct_load(fact, name, (scd_internal.describe_query(query)).relations, again);
    SELECT inserted INTO written FROM scd_internal.append_facts(fact, pg_catalog.jsonb_build_object(
        'query', query, 'file', file, 'file_format', file_format, 'encoding', encoding,
        'reject_when', reject_when, 'on_error', on_error, 'rename', rename, 'formats', formats, 'trim_text', trim_text,
        'missing_columns', missing_columns, 'is_direct', true), name, content);
    PERFORM scd_internal.end_direct_load(fact, written, again);
    RAISE NOTICE '%: % inserted', fact, written;
END
$$;
COMMENT ON PROCEDURE scd_load_facts IS 'appends the source columns whose names match, and fills every link';
