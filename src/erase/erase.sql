-- Erasing a key, some of its values, or an actor's name.

CREATE PROCEDURE scd_forget(dimension regclass, business_key jsonb, missing_ok boolean = false, whole_key boolean = false)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_forget';
COMMENT ON PROCEDURE scd_forget IS 'erases a key, such as ''{"customer_id": 7}'', from the table, marks, rejects and audit, for good';

CREATE PROCEDURE scd_redact(dimension regclass, business_key jsonb, changes jsonb, missing_ok boolean = false, whole_key boolean = false)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_redact';
COMMENT ON PROCEDURE scd_redact IS 'overwrites columns of a key (NULL: of every key) in all its versions, its live row and the audit, for good';

CREATE FUNCTION scd_internal.forget_actor(dimension regclass, actor text, replacement text) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_forget_actor';
COMMENT ON FUNCTION scd_internal.forget_actor IS 'replaces an actor''s name in one dimension, and tells whether it was there';

CREATE FUNCTION scd_internal.actor_dimensions(actor text, dimension regclass, replacement text) RETURNS SETOF regclass
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.require_argument('actor', actor IS NOT NULL), scd_internal.require_argument('replacement', replacement IS NOT NULL);
    SELECT scd_internal.fail('22023', 'arguments "actor" and "replacement" must be two different names')
    WHERE actor = replacement OR btrim(actor) = '' OR btrim(replacement) = '';
    SELECT dimension WHERE dimension IS NOT NULL
    UNION ALL
    SELECT d.dimension FROM scd_internal.dimensions d JOIN pg_class c ON c.oid = d.dimension
    WHERE actor_dimensions.dimension IS NULL AND pg_has_role(c.relowner, 'USAGE')
    ORDER BY 1;
$$;
COMMENT ON FUNCTION scd_internal.actor_dimensions IS 'checks the arguments of scd_forget_actor, and gives the dimensions that they mean';

CREATE FUNCTION scd_internal.forget_giver(actor text, dimension regclass, replacement text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    side regclass;
    gave boolean := false;
BEGIN
    FOR side IN
        SELECT c.oid FROM scd_internal.fact_rejects r JOIN pg_class c ON c.oid = scd_internal.fact_rejects_table(r.fact)
        WHERE pg_has_role(c.relowner, 'USAGE') AND scd_internal.column_named(c.oid, 'username') IS NOT NULL
          AND (forget_giver.dimension IS NULL OR c.oid::text IN (SELECT link[1] FROM scd_internal.linked_rejects(forget_giver.dimension) link))
        ORDER BY 1
    LOOP
        EXECUTE format('SELECT $1 OR EXISTS (SELECT FROM %s WHERE username = $2)', side) INTO gave USING gave, actor;
        PERFORM scd_internal.as_owner(side, format('UPDATE %s SET username = %L WHERE username = %L::text', side, replacement, actor));
    END LOOP;
    RETURN gave;
END
$$;
COMMENT ON FUNCTION scd_internal.forget_giver IS 'replaces a role''s name in the rejects of your fact tables: of all, or of those linked to a dimension; tells whether it was there';

-- The dimensions' triggers run in here, so it does not pin search_path.
CREATE PROCEDURE scd_forget_actor(actor text, dimension regclass = NULL, replacement text = 'erased', missing_ok boolean = false)
LANGUAGE plpgsql AS $$
DECLARE
    was_there boolean;
BEGIN
    PERFORM scd_internal.require_argument('missing_ok', missing_ok IS NOT NULL);
    SELECT pg_catalog.bool_or(scd_internal.forget_actor(d, actor, replacement)) IS TRUE INTO was_there
    FROM scd_internal.actor_dimensions(actor, dimension, replacement) d;
    was_there := scd_internal.forget_giver(actor, dimension, replacement) OR was_there;
    IF NOT was_there AND NOT missing_ok THEN
        RAISE EXCEPTION 'no dimension of yours holds an actor of that name' USING ERRCODE = 'no_data_found',
            HINT = 'Check its spelling and letter case. If it may be absent, or erased already, give missing_ok => true.';
    END IF;
END
$$;
COMMENT ON PROCEDURE scd_forget_actor IS 'replaces an actor''s name in the log, rows and audit of a dimension (NULL: of all that you own), for good';

-- A fact table's owner can edit its catalog rows, and must not steer an erasure at another role's table.
CREATE FUNCTION scd_internal.linked_rejects(dimension regclass) RETURNS SETOF text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT side.oid::text || l.business_key
    FROM scd_internal.links l JOIN pg_class fact ON fact.oid = l.fact
         JOIN pg_class side ON (side.oid, side.relowner, side.relkind) = (scd_internal.fact_rejects_table(l.fact), fact.relowner, 'r')
    WHERE l.dimension = linked_rejects.dimension
    ORDER BY 1;
END
$$;
COMMENT ON FUNCTION scd_internal.linked_rejects IS 'for each link to a dimension, the table of its rejected facts and the columns that hold the key';

CREATE FUNCTION scd_internal.copying_links(parent regclass) RETURNS SETOF text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT l.fact::oid::text || l.business_key || l.key_column::text || ARRAY(SELECT unnest(ARRAY[key, value]) FROM jsonb_each_text(l.copy))
    FROM scd_internal.links l JOIN scd_internal.dimensions d ON d.dimension = l.dimension
    WHERE l.dimension = parent AND l.copy <> '{}' AND scd_internal.is_registered(l.fact) AND cardinality(l.business_key) = cardinality(d.business_key)
    ORDER BY l.fact, l.key_column;
END
$$;
COMMENT ON FUNCTION scd_internal.copying_links IS 'each dimension that copies columns from this one, its columns for the business and the surrogate key, and each copy before its source';

-- A message can quote any value of a row without its key, and is noted for all flows of its run.
CREATE FUNCTION scd_internal.erase_run_messages(dimension regclass, keys text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE scd_internal.runs r SET message = 'the message was erased'
    FROM scd_internal.flows f, pg_class c
    WHERE f.name = r.flow AND c.oid = erase_run_messages.dimension AND r.message <> 'the message was erased'
      AND (r.started_at IN (SELECT started_at FROM scd_internal.runs JOIN scd_internal.flows ON name = flow
                            WHERE target = c.oid OR target IN (SELECT l.fact FROM scd_internal.links l WHERE l.dimension = c.oid))
           OR pg_has_role(f.owner::oid, c.relowner, 'USAGE') AND EXISTS (SELECT FROM unnest(keys) key WHERE strpos(r.message, key) > 0));
END
$$;
COMMENT ON FUNCTION scd_internal.erase_run_messages IS 'erases the messages of failed runs that loaded a dimension or its facts, or that show one of these keys';

-- A rejected key need not be a value of the old type, so no conversion can be run over them.
CREATE FUNCTION scd_internal.outdate_rejected_keys(d scd_internal.dimensions, up_to bigint = NULL) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.as_owner(side, format(statement, side, coalesce(up_to::text, 'revision'),
                                              (1e6 * extract(epoch FROM at - '2000-01-01 UTC'))::bigint))
    FROM (VALUES (d.rejects_table, $sql$UPDATE %s SET business_key = '{}' WHERE revision BETWEEN 0 AND %s$sql$),
                 (d.log_table, $sql$UPDATE %s SET details = details #- '{arguments,old_key}' #- '{arguments,new_key}'
                                    WHERE operation = 'REKEY' AND revision <= %s$sql$),
                 (d.changes_table, $sql$UPDATE %s SET lines = '' WHERE relation IN ('w', 'e') AND revision <= %s$sql$),
                 (d.changes_table, $sql$INSERT INTO %s AS c VALUES (0, -1, 'x', 1, %3$L) ON CONFLICT (revision, chunk)
                                        DO UPDATE SET lines = greatest(nullif(c.lines, '')::bigint, %3$s)$sql$)
         ) step(side, statement), coalesce(CASE WHEN up_to IS NOT NULL THEN d.audit_from_at END, clock_timestamp()) at
    WHERE side = ANY (scd_internal.verified_side_tables(d))
$$;
COMMENT ON FUNCTION scd_internal.outdate_rejected_keys IS 'once the key has changed its meaning: lets any erasure take the earlier rejects, those of facts too, and drops the keys of earlier moves';

-- Lines from before the key had other columns still show it, if their locator had those too.
CREATE FUNCTION scd_internal.require_searchable_changes(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    entry record;
    last bigint;
    last_at timestamptz;
BEGIN
    PERFORM scd_internal.fail('55000', format('cannot erase from %s, whose key was converted while its audit is paused', relation),
                              hint => 'Enable its triggers, or repeat scd_register.') WHERE d.audit_pause ? 'rekeyed';
    FOR entry IN EXECUTE format($sql$SELECT revision, changed_at, operation, details -> 'arguments' AS arguments, deleted + updated > 0 AS changed
                                     FROM %s WHERE revision > $1 AND operation IN ('ALTER', 'REGISTER', 'RESTORE') ORDER BY revision$sql$,
                                d.log_table) USING d.audit_from
    LOOP
        -- A restore from before then changes the keys back.
        IF entry.changed AND (entry.arguments ? 'rekeyed' OR entry.operation = 'RESTORE' AND (entry.arguments ->> 'revision')::bigint < last)
           OR NOT entry.arguments -> 'former_locator' @> to_jsonb(scd_internal.slots(d, d.business_key))
        THEN
            last := entry.revision;
            last_at := entry.changed_at;
        END IF;
    END LOOP;
    PERFORM scd_internal.fail('55000', format('cannot search the audit of %s for a key', relation),
                              format('Up to revision %s, it knows the rows by other keys.', last),
                              format('Give up those revisions first: CALL scd_prune(%L, audit_before => %L).', relation, last_at + interval '1 microsecond'))
    WHERE last IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.require_searchable_changes IS 'refuses an erasure while the audit has changes from before the key was redefined';

-- A row whose values changed in a column of the new key has thereby moved too.
CREATE FUNCTION scd_internal.handovers_by_key(d scd_internal.dimensions, key text[]) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO, MDY' SET intervalstyle = postgres SET timezone = 'GMT'
SET extra_float_digits = 1 SET bytea_output = 'hex' SET lc_monetary = 'C' AS $$
DECLARE
    lines text;
BEGIN
    EXECUTE format($sql$
        WITH version AS (
            SELECT *, lag(key) OVER w AS prior_key, lag(since) OVER w AS prior_since, lag(until) OVER w AS prior_until
            FROM (SELECT %s, %s, %s, %s FROM %s) v(former, key, since, until) WINDOW w AS (PARTITION BY former ORDER BY since)),
        stored AS (
            SELECT m[1] AS origin, m[2]::timestamptz AS left_at, m[3] AS goal, m[4]::timestamptz AS came_at
            FROM %s, regexp_matches(lines, E'^B(.*)\t([^\t]*)\nA(.*)\t([^\t]*)$', 'gn') m WHERE relation = 't')
        SELECT string_agg(concat('B', origin, E'\t', left_at, E'\nA', goal, E'\t', came_at, E'\n'), '') FROM (
            SELECT a.key, left_at, b.key, came_at FROM stored
            JOIN version a ON a.former = origin COLLATE "C" AND CASE WHEN origin = goal THEN a.since = left_at ELSE a.since < left_at AND a.until >= left_at END
            JOIN version b ON b.former = goal COLLATE "C" AND b.since >= came_at AND (b.prior_since < came_at) IS NOT FALSE
            UNION ALL
            SELECT prior_key, since, key, since FROM version WHERE prior_until = since AND prior_key <> key AND NOT EXISTS (
                SELECT FROM stored, LATERAL (VALUES (origin, left_at), (goal, came_at)) side(key, at)
                WHERE side.key = former COLLATE "C" AND origin <> goal AND at > prior_since AND at <= since)
        ) handover(origin, left_at, goal, came_at)$sql$,
        scd_internal.fields_sql(d.business_key), scd_internal.fields_sql(key),
        scd_internal.period_start(d), scd_internal.period_end(d), d.dimension, d.changes_table) INTO lines;
    RETURN lines;
END
$$;
COMMENT ON FUNCTION scd_internal.handovers_by_key IS 'the lines of a history''s handovers, as they are under another key; see audit/format.h';
