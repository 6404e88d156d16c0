-- Appending facts, with every link filled.
--
-- A load holds its dimensions, and a share lock on its rows of scd_links, which scd_restate locks exclusively.
-- Otherwise it could commit keys from before a change that restating has just dealt with.

CREATE FUNCTION scd_internal.describe_query(query text, OUT statement text, OUT names text[], OUT types regtype[])
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_describe_query';
COMMENT ON FUNCTION scd_internal.describe_query IS 'one read-only SELECT without its semicolon, and its columns';

-- The planner charges every row for probes that few rows need, and would compile them in vain.
CREATE FUNCTION scd_internal.in_batches(read_sql text, write_sql text, hold_sql text = NULL, held_write_sql text = NULL) RETURNS bigint
    LANGUAGE c SET jit = off AS 'MODULE_PATHNAME', 'scd_in_batches';
COMMENT ON FUNCTION scd_internal.in_batches IS
    'runs write_sql on each "batch" of the rows of read_sql, in the end held_write_sql on those that hold_sql picked, and counts the rows written';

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

CREATE FUNCTION scd_internal.require_link_inputs(link scd_internal.links, columns text[], names text[], unused text[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('42703', format('the source has no column "%s", which the link of column "%s" of %s needs',
                                             c, link.key_column, link.fact),
                             format('Its columns are %s.', scd_internal.quoted(names)),
                             scd_internal.rename_advice(c, unused) || 'Or supply it in a query or a view.')
    FROM unnest(link.business_key || link.at) c WHERE c IS NOT NULL AND array_position(columns, c) IS NULL;
$$;
COMMENT ON FUNCTION scd_internal.require_link_inputs IS 'raises unless these columns give what a link needs';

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
                      link.dimension, scd_internal.unknown_keys_sql(link, facts_sql, i.keys, i.at_sql)) || '; ' END, ''),
                  scd_internal.insert_sql(links, columns || array_agg(link.key_column), format('SELECT %s, %s FROM %s',
                      (SELECT string_agg(format('f.%I', c), ', ') FROM unnest(columns) c), string_agg(lookup.stored_sql, ', '), facts_sql)))
    FROM unnest(links) link, scd_internal.link_inputs(link) i, scd_internal.lookup_sql(link, 'd', i.keys, i.at_sql, true, is_new => true) lookup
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
CREATE FUNCTION scd_internal.fact_load_sql(fact regclass, query text, names text[], types regtype[], few_facts boolean, options jsonb,
                                           OUT read_sql text, OUT write_sql text, OUT hold_sql text, OUT held_write_sql text,
                                           OUT sifts boolean, OUT ignored text[], OUT columns text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    links scd_internal.links[];
    converted text;
    used integer[];
    fence text;
    refusals text;
    facts_sql text;
    is_distributed boolean := (scd_internal.citus_table(fact)).bounds IS NOT NULL;
    renamed text[] := scd_internal.renamed(names, nullif(options -> 'rename', 'null'));
    formats text[] := scd_internal.formats_of(renamed, nullif(options -> 'formats', 'null'));
BEGIN
    sifts := scd_internal.choice('on_error', coalesce(options ->> 'on_error', 'abort'), 'abort', 'reject') = 'reject';
    PERFORM scd_internal.require_links(fact), scd_internal.await_dimensions(fact);
    PERFORM scd_internal.fail('42809', format('%s is a dimension, whose rows have a key', fact), hint => 'Load it with scd_merge.')
    WHERE scd_internal.is_registered(fact);
    PERFORM scd_internal.fail('0A000', format('distributed table %s takes neither a file nor on_error => ''reject''', fact),
                              hint => 'Copy the rows into a table, and load the good ones with a query.')
    WHERE is_distributed AND (sifts OR options ? 'is_file');
    SELECT array_agg(m.column_name), array_agg(m.source_position),
           string_agg(format('%s AS %I', v, m.column_name), ', '),
           -- Without it the conversion would be repeated in each place that uses its value.
           max(' OFFSET 0') FILTER (WHERE v <> 's.c' || m.source_position AND NOT is_distributed)
    INTO columns, used, converted, fence
    FROM scd_internal.match_fact_columns(fact, renamed) m,
         scd_internal.fact_value_sql(fact, m.column_name, 's.c' || m.source_position, types[m.source_position],
                                     formats[m.source_position], (options ->> 'trim_text')::boolean) v;
    ignored := ARRAY(SELECT names[n] FROM generate_subscripts(names, 1) n WHERE n <> ALL (used) AND NOT (options ? 'is_file' AND n > cardinality(names) - 2));
    links := ARRAY(SELECT l FROM scd_internal.links l WHERE l.fact = fact_load_sql.fact ORDER BY l.key_column FOR SHARE);
    PERFORM scd_internal.require_link_inputs(link, columns, names, ignored) FROM unnest(links) link;

    read_sql := format(E'SELECT *, (%s\n)::boolean IS TRUE FROM (\n%s\n) source%s', coalesce(options ->> 'reject_when', 'false'), query,
                       CASE WHEN options ? 'is_direct' AND NOT is_distributed THEN ' WHERE scd_internal.digest_row(ROW(source.*))' END);
    refusals := concat(
        CASE WHEN options ? 'is_file' THEN format(' WHEN s.c%2$s IS NOT NULL THEN scd_internal.refuse_line(s.c%1$s, s.c%2$s)', cardinality(names) - 1, cardinality(names)) END,
        CASE WHEN NOT sifts AND options ->> 'reject_when' IS NOT NULL THEN format(' WHEN s.bad THEN scd_internal.refuse_fact(%L, s.bad)', fact) END);
    facts_sql := format('(SELECT %s FROM %s s(%s, bad)%s%s) f', converted, CASE WHEN sifts THEN 'batch' ELSE '(' || read_sql || ')' END,
                        (SELECT string_agg('c' || n, ', ') FROM generate_subscripts(names, 1) n),
                        ' WHERE CASE' || nullif(refusals, '') || ' ELSE true END', fence);
    IF options ->> 'trim_text' IS NULL THEN
        SELECT coalesce('(SELECT * FROM ' || facts_sql || ' WHERE ' || string_agg(scd_internal.unpadded_sql(link, i.keys), ' AND ') || ') f', facts_sql)
        INTO facts_sql FROM unnest(links) link, scd_internal.link_inputs(link) i;
    END IF;
    IF sifts THEN
        write_sql := scd_internal.probing_insert_sql(links, columns, facts_sql);
    ELSE
        SELECT * INTO read_sql, write_sql, hold_sql, held_write_sql FROM scd_internal.joining_load_sql(links, columns, facts_sql, few_facts);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.fact_load_sql IS
    'the statements of a fact load, the source columns that it leaves out, and the columns that it fills';

-- As one statement, so that co-located rows stay on their workers. Those have digests of their own, and so give a sum instead.
CREATE FUNCTION scd_internal.append_distributed(query text, read_sql text, write_sql text, digests boolean) RETURNS bigint
LANGUAGE plpgsql SET datestyle = 'ISO' AS $$
DECLARE
    digest numeric;
    written bigint;
BEGIN
    IF digests THEN
        EXECUTE pg_catalog.format(E'SELECT pg_catalog.sum(pg_catalog.hashtextextended(ROW(source.*)::pg_catalog.text COLLATE "C", 0)) FROM (\n%s\n) source', query) INTO digest;
        PERFORM scd_internal.digest_row(ROW(digest));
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

CREATE FUNCTION scd_internal.append_facts(fact regclass, query text, few_facts boolean = false,
                                          checkpoint_column text = NULL, options jsonb = '{}', source text = NULL)
RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    load record;
    ignored pg_catalog.text;
    written bigint;
BEGIN
    SELECT s.*, q.names, q.statement INTO load
    FROM scd_internal.describe_query(query) q,
         scd_internal.fact_load_sql(fact, scd_internal.local_query(fact, q.statement, q.types), q.names, q.types, few_facts, options) s;
    -- A condition must not turn it into anything else.
    PERFORM scd_internal.describe_query(load.read_sql);
    PERFORM scd_internal.require_fact_columns(fact, source, load.columns, pg_catalog.array_remove(load.ignored, checkpoint_column), options);
    ignored := scd_internal.quoted(pg_catalog.array_remove(load.ignored, checkpoint_column));
    IF ignored IS NOT NULL THEN
        RAISE NOTICE 'source columns not loaded into %: %', fact, ignored;
    END IF;
    IF load.sifts THEN
        written := scd_internal.sift_facts(fact, load.read_sql, load.write_sql, load.names);
    ELSIF (scd_internal.citus_table(fact)).bounds IS NOT NULL THEN
        written := scd_internal.append_distributed(load.statement, load.read_sql, load.write_sql, pg_catalog.jsonb_exists(options, 'is_direct'));
    ELSE
        written := scd_internal.in_batches(load.read_sql, load.write_sql, load.hold_sql, load.held_write_sql);
    END IF;
    PERFORM scd_internal.note_fact_source(fact, source, load.columns, pg_catalog.jsonb_exists(options, 'is_direct'))
    WHERE source IS NOT NULL AND written OPERATOR(pg_catalog.>) 0;
    RETURN written;
END
$$;
COMMENT ON FUNCTION scd_internal.append_facts IS 'appends the rows of a query to a fact table, and counts them';

CREATE FUNCTION scd_internal.fact_query(source regclass, query text, content bytea, file text) RETURNS text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('22023', 'exactly one of source, query, content and file must be given')
    WHERE num_nonnulls(source, query, content, file) <> 1;
    SELECT scd_internal.require_all_rows(source);
    SELECT coalesce(query, 'SELECT * FROM ' || source::text);
$$;
COMMENT ON FUNCTION scd_internal.fact_query IS 'the source of a fact load as a query; NULL for a file';

CREATE PROCEDURE scd_load_facts(fact regclass, source regclass = NULL, query text = NULL,
                                reject_when text = NULL, on_error text = 'abort',
                                rename jsonb = NULL, formats jsonb = NULL, trim_text boolean = NULL,
                                missing_columns text = 'error', again boolean = false,
                                content bytea = NULL, file text = NULL, file_format text = 'csv', encoding text = 'UTF8')
LANGUAGE plpgsql AS $$
DECLARE
    rows_sql pg_catalog.text := scd_internal.fact_query(source, query, content, file);
    name pg_catalog.text := COALESCE(pg_catalog.textcat('file ', file), scd_internal.source_name(source));
    digest bigint := scd_internal.begin_direct_load(fact, name, again);
    options pg_catalog.jsonb := pg_catalog.jsonb_build_object(
        'reject_when', reject_when, 'on_error', on_error, 'missing_columns', missing_columns, 'is_direct', true,
        'rename', rename, 'formats', formats, 'trim_text', trim_text, 'file', file, 'file_format', file_format, 'encoding', encoding);
    written bigint;
BEGIN
    written := CASE WHEN rows_sql IS NULL THEN COALESCE(scd_internal.append_file(fact, content, options, name), 0)
                    ELSE scd_internal.append_facts(fact, rows_sql, options => options, source => name) END;
    PERFORM scd_internal.end_direct_load(fact, scd_internal.digest_since(digest), again) WHERE written OPERATOR(pg_catalog.>) 0;
    RAISE NOTICE '%: % inserted', fact, written;
END
$$;
COMMENT ON PROCEDURE scd_load_facts IS 'appends the source columns whose names match, and fills every link';
