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

CREATE FUNCTION scd_internal.loads_of_run(flow scd_internal.flows, source regclass, above bigint, up_to bigint) RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options jsonb := flow.options || jsonb_build_object('flow', flow.name, 'checkpoint_column', flow.checkpoint_column);
BEGIN
    IF source IS NULL THEN
        RETURN QUERY SELECT options || jsonb_build_object('file', path, 'checkpoint', fingerprint, 'replay_from', replay_from) FROM scd_internal.new_files(flow);
        RETURN;
    ELSIF flow.checkpoint_column IS NULL THEN
        RETURN NEXT options || jsonb_build_object('source', source::oid);
    ELSIF NOT scd_internal.loads_facts(flow) THEN
        -- The rows that a rewind of the target has forgotten.
        RETURN QUERY SELECT options || jsonb_build_object('query', scd_internal.numbered_rows_sql(source, flow.checkpoint_column, NULL, value),
                                                          'checkpoint', value, 'replay_from', since)
        FROM scd_internal.checkpoints(flow.target, flow.name), scd_internal.replay_from(flow, rewound_to) since WHERE file IS NULL AND since IS NOT NULL;
    ELSIF up_to IS NOT NULL THEN
        PERFORM scd_internal.refuse_loaded_rows(flow);
        -- Statistics know nothing of new rows, and a wrong guess would hash every dimension for a handful.
        options := options || jsonb_build_object('few_facts', up_to::numeric - coalesce(above, 0) <= 20000);
    END IF;
    RETURN QUERY SELECT options || jsonb_build_object('query', scd_internal.numbered_rows_sql(source, flow.checkpoint_column, above, up_to), 'checkpoint', up_to)
    WHERE up_to IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.loads_of_run IS 'the options of each load that a run of a flow makes';

CREATE FUNCTION scd_internal.run_flow(flow_name text, awaited scd_internal.numbering) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    flow scd_internal.flows := scd_internal.own_flow(flow_name);
    source pg_catalog.regclass := scd_internal.flow_source(flow);
    loads_facts boolean := scd_internal.loads_facts(flow);
    started pg_catalog.timestamptz := pg_catalog.clock_timestamp();
    new record;
    load record;
    result record;
    restated bigint;
    counts pg_catalog.text;
    source_rows bigint := 0;
    rejected bigint := 0;
BEGIN
    SELECT * INTO new FROM scd_internal.new_rows(flow, source, awaited);
    SELECT scd_internal.restate_changes(flow.target) INTO restated WHERE loads_facts;
    FOR load IN SELECT * FROM scd_internal.loads_of_run(flow, source, new.above, new.up_to) options,
                              pg_catalog.jsonb_to_record(options) given(file pg_catalog.text, checkpoint bigint, again boolean)
    LOOP
        IF loads_facts THEN
            -- A file's name does not show that it repeats rows, as one does that was mended or sent twice.
            PERFORM scd_internal.begin_direct_load(flow.target, NULL, NULL, load.again) WHERE source IS NULL;
            SELECT *, r.inserted OPERATOR(pg_catalog.+) r.rejected AS source_rows INTO result
            FROM scd_internal.append_facts(flow.target, load.options,
                COALESCE(pg_catalog.textcat('file ', pg_catalog.jsonb_object_field_text(flow.options, 'file')), scd_internal.source_name(source))) r;
            PERFORM scd_internal.end_direct_load(flow.target, result.inserted, load.again, load.file) WHERE source IS NULL;
            INSERT INTO scd_internal.fact_sources SELECT flow.target, pg_catalog.textcat('file ', load.file), load.checkpoint WHERE load.file IS NOT NULL
            ON CONFLICT ON CONSTRAINT fact_sources_pkey DO UPDATE SET checkpoint = excluded.checkpoint;
            counts := pg_catalog.format(CASE WHEN source IS NULL THEN '%s inserted' ELSE '%s inserted, %s restated' END, result.inserted, restated);
        ELSE
            SELECT * INTO result FROM scd_internal.load(flow.target, load.options);
            counts := pg_catalog.format('%s read, %s inserted, %s closed, %s updated, %s deleted, %s rejected',
                                        result.source_rows, result.inserted, result.closed, result.updated, result.deleted, result.rejected);
        END IF;
        RAISE NOTICE 'flow "%"%: %', flow.name, CASE WHEN source IS NULL THEN pg_catalog.format(', file "%s"', load.file) ELSE '' END, counts;
        PERFORM scd_internal.require_unchanged(load.file, load.checkpoint);
        source_rows := source_rows OPERATOR(pg_catalog.+) result.source_rows;
        rejected := rejected OPERATOR(pg_catalog.+) result.rejected;
    END LOOP;
    IF NOT FOUND THEN
        RAISE NOTICE 'flow "%": %', flow.name, CASE WHEN source IS NULL THEN 'no new files' WHEN loads_facts THEN pg_catalog.format('0 inserted, %s restated', restated)
                                                    ELSE 'no new rows' END;
    END IF;
    PERFORM scd_internal.record_run(flow, started, source_rows, rejected, new.up_to, new.storage);
END
$$;
COMMENT ON FUNCTION scd_internal.run_flow IS 'loads one flow, whose target is locked';

CREATE FUNCTION scd_internal.record_run(flow scd_internal.flows, started timestamptz, source_rows bigint, rejected bigint, up_to bigint, storage oid[])
RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE scd_internal.flows
    SET last_run_at = clock_timestamp(), last_run_rows = source_rows,
        fact_checkpoint = CASE WHEN scd_internal.loads_facts(flow) THEN coalesce(up_to, fact_checkpoint) END,
        numbering_storage = coalesce(storage, numbering_storage)
    WHERE name = flow.name;
    SELECT scd_internal.keep_fact_checkpoint(flow.name), scd_internal.log_run(flow.name, started, source_rows, rejected);
$$;
COMMENT ON FUNCTION scd_internal.record_run IS 'stores what a run of a flow reached';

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
