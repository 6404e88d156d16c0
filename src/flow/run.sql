-- Running flows, in one transaction and three passes.
--
-- 1. Wait for the writers of each source, before taking any lock that they might want. Facts come first,
--    so a fact that this run loads never refers to a dimension row that it leaves for the next.
-- 2. Lock the targets, in an order that all runs share.
-- 3. Load, each flow after those it depends on. Retention comes last, because restating reads the audit.
--
-- The user's views, conditions and triggers run in here, so search_path is not pinned and names are qualified.

CREATE FUNCTION scd_internal.in_flow(flow_name text, sql text, search_path text = NULL) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_in_flow';
COMMENT ON FUNCTION scd_internal.in_flow IS 'the value of a query, whose errors name the flow';

CREATE FUNCTION scd_internal.lock_target(flow_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    flow scd_internal.flows := scd_internal.own_flow(flow_name);
BEGIN
    PERFORM scd_internal.check_flow_target(flow);
    IF scd_internal.loads_facts(flow) THEN
        -- TRUNCATE and DROP take the table's lock and then the flow's, so a run does too.
        EXECUTE format('LOCK TABLE ONLY %s IN ROW EXCLUSIVE MODE', flow.target);
        PERFORM scd_internal.lock_links(flow.target);
    ELSE
        PERFORM scd_internal.queue(flow.target);
    END IF;
    PERFORM FROM scd_internal.flows WHERE name = flow_name FOR UPDATE;
END
$$;
COMMENT ON FUNCTION scd_internal.lock_target IS
    'waits for other loads of a flow''s target, and keeps them out until commit';

CREATE FUNCTION scd_internal.record_run(flow scd_internal.flows, source_rows bigint, up_to bigint, storage oid[])
RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE scd_internal.flows
    SET last_run_at = clock_timestamp(), last_run_rows = source_rows,
        fact_checkpoint = CASE WHEN scd_internal.loads_facts(flow) THEN coalesce(up_to, fact_checkpoint) END,
        numbering_storage = coalesce(storage, numbering_storage)
    WHERE name = flow.name;
    SELECT scd_internal.keep_fact_checkpoint(flow.name);
$$;
COMMENT ON FUNCTION scd_internal.record_run IS 'stores what a run of a flow reached';

CREATE FUNCTION scd_internal.run_flow(flow_name text, awaited scd_internal.numbering) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    flow scd_internal.flows := scd_internal.own_flow(flow_name);
    source pg_catalog.regclass := scd_internal.flow_source(flow);
    query pg_catalog.text;
    up_to bigint;
    few boolean;
    storage pg_catalog.oid[];
    arguments pg_catalog.jsonb;
    options pg_catalog.jsonb;
    source_rows bigint := 0;
    rejected bigint := 0;
    started pg_catalog.timestamptz := pg_catalog.clock_timestamp();
    restated bigint;
    result record;
BEGIN
    IF source IS NULL THEN
        PERFORM scd_internal.run_file_flow(flow);
        RETURN;
    ELSIF flow.checkpoint_column IS NULL THEN
        arguments := pg_catalog.jsonb_build_object('source', source::pg_catalog.oid);
    ELSE
        SELECT * INTO query, up_to, few, storage FROM scd_internal.new_rows(flow, source, awaited);
        arguments := pg_catalog.jsonb_build_object(
            'query', query, 'checkpoint_column', flow.checkpoint_column, 'checkpoint', up_to);
    END IF;

    IF scd_internal.loads_facts(flow) THEN
        restated := scd_internal.restate_changes(flow.target);
        IF query IS NOT NULL THEN
            PERFORM scd_internal.refuse_loaded_rows(flow);
            source_rows := scd_internal.append_facts(flow.target, query, few, flow.checkpoint_column, flow.options, scd_internal.source_name(source));
            IF pg_catalog.lower(pg_catalog.jsonb_extract_path_text(flow.options, 'on_error')) OPERATOR(pg_catalog.=) 'reject' THEN
                rejected := scd_internal.rejected_facts(flow.target);
            END IF;
        END IF;
        RAISE NOTICE 'flow "%": % inserted, % restated', flow.name, source_rows, restated;
        source_rows := source_rows OPERATOR(pg_catalog.+) rejected;
    ELSE
        FOR options IN
            SELECT * FROM scd_internal.replay_arguments(flow, source) WHERE flow.checkpoint_column IS NOT NULL
            UNION ALL
            SELECT pg_catalog.jsonb_concat(flow.options, pg_catalog.jsonb_insert(arguments, '{flow}', pg_catalog.to_jsonb(flow.name)))
            WHERE query IS NOT NULL OR flow.checkpoint_column IS NULL
        LOOP
            SELECT * INTO result FROM scd_internal.load(flow.target, options);
            source_rows := source_rows OPERATOR(pg_catalog.+) result.source_rows;
            rejected := rejected OPERATOR(pg_catalog.+) result.rejected;
            RAISE NOTICE 'flow "%": % read, % inserted, % closed, % updated, % deleted, % rejected',
                flow.name, result.source_rows, result.inserted, result.closed, result.updated, result.deleted, result.rejected;
        END LOOP;
        IF NOT FOUND THEN
            RAISE NOTICE 'flow "%": no new rows', flow.name;
        END IF;
    END IF;
    PERFORM scd_internal.record_run(flow, source_rows, up_to, storage), scd_internal.log_run(flow.name, started, source_rows, rejected);
END
$$;
COMMENT ON FUNCTION scd_internal.run_flow IS 'loads one flow, whose target is locked';

CREATE FUNCTION scd_internal.prepare_run(flow_name text) RETURNS TABLE (name text, sql text, search_path text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[] := scd_internal.run_order(flow_name);
    awaited text[];
BEGIN
    IF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
        RAISE EXCEPTION 'flows need the READ COMMITTED isolation level'
            USING ERRCODE = 'feature_not_supported',
                  DETAIL = 'An older snapshot would hide the rows of writers that the run waited for.';
    ELSIF names = '{}' THEN
        RAISE EXCEPTION 'role % has no flows', quote_ident(current_user)
            USING ERRCODE = 'undefined_object', HINT = 'The view scd_flows shows whose they are.';
    END IF;

    FOR i IN REVERSE cardinality(names) .. 1 LOOP
        awaited[i] := scd_internal.in_flow(names[i], format('SELECT scd_internal.await_numbering(%L)', names[i]));
    END LOOP;
    FOR name, sql IN
        SELECT f.name, locks.sql FROM scd_internal.flows f, LATERAL (
            SELECT scd_internal.loads_facts(f), f.target, format('SELECT scd_internal.lock_target(%L)', f.name)
            UNION ALL
            SELECT false, l.dimension, format('SELECT scd_internal.queue_inferring(%L, %L)', l.fact, l.dimension)
            FROM scd_internal.links l WHERE l.fact = f.target AND l.missing = 'infer') locks(of_facts, relation, sql)
        WHERE f.name = ANY (names) ORDER BY locks.of_facts, locks.relation, f.name
    LOOP
        PERFORM scd_internal.in_flow(name, sql);
    END LOOP;
    RETURN QUERY
    SELECT names[i], format('SELECT scd_internal.run_flow(%L, %L)', names[i], awaited[i]),
           (scd_internal.own_flow(names[i])).search_path
    FROM generate_subscripts(names, 1) i;
    RETURN QUERY
    SELECT f.name, format('SELECT scd_internal.apply_retention(%L, lazily => true)', target), NULL
    FROM scd_internal.flows f JOIN scd_internal.dimensions ON dimension = target
    WHERE f.name = ANY (names) AND coalesce(keep_audit, keep_marks) IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.prepare_run IS 'waits and locks for a run, and returns its steps in order';

CREATE FUNCTION scd_internal.run_steps(flow_name text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    step record;
BEGIN
    FOR step IN SELECT * FROM scd_internal.prepare_run(flow_name) LOOP
        PERFORM scd_internal.in_flow(step.name, step.sql, step.search_path);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.run_steps IS 'all the work of a run';

CREATE PROCEDURE scd_internal.scd_run(name text = NULL)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_run';
COMMENT ON PROCEDURE scd_internal.scd_run IS 'scd_run under a name that never changes, for scheduled jobs';

CREATE PROCEDURE scd_run(name text = NULL)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_run';
COMMENT ON PROCEDURE scd_run IS 'runs a flow after those it depends on, or all flows of the caller, in one transaction; see scd_runs';
