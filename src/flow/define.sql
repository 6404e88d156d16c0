-- Creating, altering and dropping flows.

CREATE FUNCTION scd_internal.check_flow_target(flow scd_internal.flows) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    for_facts text[] := ARRAY(SELECT name FROM scd_internal.load_options() o WHERE o.for_facts) || '{again}';
BEGIN
    PERFORM scd_internal.require_owner(flow.target);
    PERFORM scd_internal.fail('55000', format('flow "%s" lacks its option "%s"', flow.name, key),
                              'It was dumped or copied by a role that could not read it.', 'Give its options again with scd_alter_flow.')
    FROM jsonb_each(flow.options) WHERE value = scd_internal.hidden_option();
    PERFORM scd_internal.fail('22023', 'option "again" is for a flow that loads files into a fact table')
    WHERE flow.options ? 'again' AND NOT (flow.options ? 'file' AND scd_internal.loads_facts(flow));
    IF NOT scd_internal.loads_facts(flow) THEN
        IF flow.checkpoint_column IS NOT NULL AND lower(flow.options ->> 'mode') = 'snapshot' AND NOT flow.options ? 'as_of_column' THEN
            RAISE EXCEPTION 'a snapshot cannot have a checkpoint'
                USING ERRCODE = 'invalid_parameter_value',
                      DETAIL = 'Every key that is not among the new rows would count as gone.',
                      HINT = 'Leave out the checkpoint, or the mode.';
        ELSIF flow.checkpoint_column IS NOT NULL AND lower(flow.options ->> 'mode') = 'replace' THEN
            RAISE EXCEPTION 'mode ''replace'' cannot have a checkpoint'
                USING ERRCODE = 'invalid_parameter_value',
                      DETAIL = 'A key''s new rows would count as its whole history.',
                      HINT = 'Leave out the checkpoint, or the mode.';
        END IF;
    ELSIF NOT EXISTS (SELECT FROM scd_internal.links WHERE fact = flow.target) THEN
        RAISE EXCEPTION '% is neither a registered dimension nor a linked fact table', flow.target
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Call scd_register or scd_link first.';
    ELSIF flow.checkpoint_column IS NULL AND NOT flow.options ? 'file' THEN
        RAISE EXCEPTION 'the flow of a fact table needs a checkpoint'
            USING ERRCODE = 'invalid_parameter_value',
                  DETAIL = 'Without one, each run would append the same rows again.',
                  HINT = 'Give an identity or serial column of the source as checkpoint.';
    ELSIF scd_internal.is_unlogged(flow.target) THEN
        RAISE EXCEPTION 'unlogged fact table % cannot have a flow', flow.target
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  DETAIL = 'A crash would empty it and leave its checkpoint.',
                  HINT = format('Run ALTER TABLE %s SET LOGGED.', flow.target);
    ELSIF flow.options - for_facts <> '{}' THEN
        RAISE EXCEPTION 'the flow of a fact table cannot have the options %', flow.options - for_facts
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = format('It takes %s. Give its other rules to scd_link.', array_to_string(for_facts, ', '));
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.check_flow_target IS
    'raises unless the caller owns the target, and the flow suits its kind';

CREATE FUNCTION scd_internal.changed_flow(flow scd_internal.flows, source regclass, options jsonb, checkpoint text,
                                          after text[], callers_path text) RETURNS scd_internal.flows
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    flow.owner := scd_internal.current_role_id();
    IF source IS NOT NULL THEN
        SELECT ARRAY[(n.nspname, c.relname)::scd_internal.qualified_name] INTO flow.source_names
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.oid = source AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't';
        IF NOT FOUND THEN
            RAISE EXCEPTION '% is not a permanent table or view', source
                USING ERRCODE = 'wrong_object_type', HINT = 'A flow needs a source that other sessions can read too.';
        END IF;
        flow.numbering_storage := NULL;
    END IF;
    IF options IS NOT NULL THEN
        flow.options := scd_internal.flow_options(options);
        flow.search_path := (SELECT callers_path FROM scd_internal.load_options()
                             WHERE is_condition AND flow.options ? name LIMIT 1);
    END IF;
    IF flow.options ? 'file' THEN
        IF source IS NOT NULL OR checkpoint IS NOT NULL THEN
            RAISE EXCEPTION 'a flow with the option "file" takes neither a source nor a checkpoint'
                USING ERRCODE = 'invalid_parameter_value', HINT = 'Leave them out. With * in its name, each file is loaded once.';
        END IF;
        flow.source_names := '{}';
        flow.checkpoint_column := NULL;
    ELSIF coalesce(flow.source_names, '{}') = '{}' THEN
        RAISE EXCEPTION 'a flow needs a source, or the option "file"' USING ERRCODE = 'null_value_not_allowed';
    ELSIF checkpoint IS NOT NULL THEN
        flow.checkpoint_column := scd_internal.required_column(scd_internal.flow_source(flow), checkpoint);
    END IF;
    IF after IS NOT NULL THEN
        PERFORM scd_internal.require_elements('after', after);
        PERFORM scd_internal.own_flow(earlier) FROM unnest(after) earlier WHERE earlier IS DISTINCT FROM flow.name;
        flow.after := ARRAY(SELECT DISTINCT unnest(after) ORDER BY 1);
    END IF;
    PERFORM scd_internal.check_flow_target(flow);
    RETURN flow;
END
$$;
COMMENT ON FUNCTION scd_internal.changed_flow IS 'a flow with the settings that are not NULL checked and put in';

CREATE FUNCTION scd_internal.advise_indexes(flow scd_internal.flows, numbering scd_internal.numbering) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link scd_internal.links;
BEGIN
    IF NOT scd_internal.is_indexed_by(numbering.origin, ARRAY[numbering.origin_column]) THEN
        RAISE NOTICE 'each run of flow "%" will read all of %', flow.name, numbering.origin::regclass
            USING HINT = format('CREATE INDEX ON %s (%I) lets it read only new rows.',
                                numbering.origin::regclass, numbering.origin_column);
    END IF;
    FOR link IN SELECT * FROM scd_internal.links l
                WHERE l.fact = flow.target AND NOT scd_internal.is_indexed_by(l.fact, l.business_key)
                ORDER BY l.key_column
    LOOP
        RAISE NOTICE 'flow "%" will read all of % after each change of %', flow.name, link.fact, link.dimension
            USING HINT = format('CREATE INDEX ON %s (%s) lets it read only the facts of changed keys.',
                                link.fact, scd_internal.quoted(link.business_key));
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.advise_indexes IS
    'names the indexes that a flow lacks to cost only what its new rows cost';

CREATE FUNCTION scd_internal.trial_sql(flow scd_internal.flows) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source regclass := scd_internal.flow_source(flow);
    options jsonb := flow.options || jsonb_build_object('query', 'SELECT * FROM ' || source::text || ' LIMIT 0', 'checkpoint_column', flow.checkpoint_column);
BEGIN
    IF source IS NULL THEN
        PERFORM FROM scd_internal.files_matching(options ->> 'file');
        PERFORM scd_internal.choice('file_format', coalesce(options ->> 'file_format', 'csv'), 'csv', 'json');
        -- No header is known yet. JSON without rows stands in, since it may have any field.
        options := options - ARRAY(SELECT name FROM scd_internal.load_options() WHERE is_condition OR name = 'file')
                   || '{"content": "", "file_format": "json"}';
    ELSIF flow.checkpoint_column IS NOT NULL THEN
        PERFORM scd_internal.advise_indexes(flow, scd_internal.checked_numbering(source, flow.checkpoint_column));
    END IF;
    IF scd_internal.loads_facts(flow) THEN
        RETURN format($q$SELECT scd_internal.append_facts(%L, %L, content => '')$q$, flow.target, options);
    END IF;
    -- An empty snapshot would be refused as truncated, so the other options are tried on an upsert.
    RETURN format('SELECT * FROM scd_internal.load(%L, %L)', flow.target, options || jsonb_build_object('dry_run', true, 'mode',
        replace(scd_internal.choice('mode', coalesce(options ->> 'mode', 'upsert'), 'upsert', 'snapshot', 'replace'), 'snapshot', 'upsert')));
END
$$;
COMMENT ON FUNCTION scd_internal.trial_sql IS
    'a load of no rows, which finds what is wrong with a flow''s options and columns';

CREATE FUNCTION scd_internal.store_new_flow(flow_name text, target regclass, source regclass, options jsonb,
                                            checkpoint text,
                                            after text[], callers_path text) RETURNS scd_internal.flows
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET citus.enable_unsafe_triggers = on AS $$
DECLARE
    flow scd_internal.flows := scd_internal.default_row('flows', NULL::scd_internal.flows);
    stored scd_internal.flows;
BEGIN
    PERFORM scd_internal.require_argument('name', flow_name IS NOT NULL),
            scd_internal.require_argument('target', target IS NOT NULL);
    IF octet_length(flow_name) NOT BETWEEN 1 AND 1000 THEN
        RAISE EXCEPTION 'the name of a flow must have 1 to 1000 bytes' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    flow.name := flow_name;
    flow.target := target;
    flow := scd_internal.changed_flow(flow, source, coalesce(options, '{}'), checkpoint, coalesce(after, '{}'),
                                      callers_path);

    INSERT INTO scd_internal.flows SELECT (flow).* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        stored := scd_internal.flow_named(flow_name);
        IF (stored.owner, stored.target, scd_internal.flow_source_name(stored), stored.options,
            stored.checkpoint_column, stored.after)
           IS DISTINCT FROM (flow.owner, flow.target, scd_internal.flow_source_name(flow), flow.options,
                             flow.checkpoint_column, flow.after) THEN
            RAISE EXCEPTION 'flow "%" already exists with other settings', flow_name
                USING ERRCODE = 'duplicate_object', HINT = 'Change it with scd_alter_flow, which keeps its checkpoint.';
        END IF;
        RETURN stored;
    END IF;

    PERFORM scd_internal.refuse_flow_cycle(flow_name);
    IF scd_internal.loads_facts(flow) THEN
        EXECUTE format('CREATE OR REPLACE TRIGGER scd_rewind_flows AFTER TRUNCATE ON %s'
                       ' EXECUTE FUNCTION scd_internal.rewind_fact_flows()', target);
        PERFORM scd_internal.enable_always(target, '{scd_rewind_flows}');
    ELSE
        -- A restore can bring back the checkpoint of a former flow of this name.
        PERFORM scd_internal.drop_checkpoint(target, flow_name);
    END IF;
    RETURN flow;
END
$$;
COMMENT ON FUNCTION scd_internal.store_new_flow IS 'the catalog''s share of scd_create_flow';

CREATE FUNCTION scd_create_flow(name text, target regclass, source regclass = NULL, options jsonb = '{}',
                                checkpoint text = NULL, after text[] = '{}', start_after bigint = NULL) RETURNS void
LANGUAGE sql AS $$
    SELECT scd_internal.in_flow(flow.name, scd_internal.trial_sql(flow), flow.search_path)
    FROM scd_internal.store_new_flow(name, target, source, options, checkpoint, after,
                                     pg_catalog.current_setting('search_path')) stored,
         scd_internal.start_flow(stored, start_after, is_new => true) flow
$$;
COMMENT ON FUNCTION scd_create_flow IS 'stores a load of a dimension or of a linked fact table, for scd_run';

CREATE FUNCTION scd_internal.store_altered_flow(flow_name text, new_source regclass, new_options jsonb,
                                                new_checkpoint text,
                                                new_after text[], callers_path text) RETURNS scd_internal.flows
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    flow scd_internal.flows;
BEGIN
    PERFORM FROM scd_internal.flows WHERE name = flow_name FOR UPDATE;
    flow := scd_internal.flow_named(flow_name);
    IF EXISTS (SELECT FROM pg_class c, pg_roles r
               WHERE c.oid = flow.target AND r.oid = flow.owner AND pg_has_role(r.oid, c.relowner, 'USAGE')) THEN
        PERFORM scd_internal.own_flow(flow_name);
    END IF;

    flow := scd_internal.changed_flow(flow, new_source, new_options, new_checkpoint, new_after, callers_path);
    UPDATE scd_internal.flows
    SET owner = flow.owner, source_names = flow.source_names, options = flow.options, search_path = flow.search_path,
        after = flow.after, checkpoint_column = flow.checkpoint_column, numbering_storage = flow.numbering_storage
    WHERE name = flow_name;
    PERFORM scd_internal.refuse_flow_cycle(flow_name);
    RETURN flow;
END
$$;
COMMENT ON FUNCTION scd_internal.store_altered_flow IS 'the catalog''s share of scd_alter_flow';

CREATE FUNCTION scd_alter_flow(name text, source regclass = NULL, options jsonb = NULL,
                               checkpoint text = NULL, after text[] = NULL, start_after bigint = NULL) RETURNS void
LANGUAGE sql AS $$
    SELECT scd_internal.in_flow(flow.name, scd_internal.trial_sql(flow), flow.search_path)
    FROM scd_internal.store_altered_flow(name, source, options, checkpoint, after,
                                         pg_catalog.current_setting('search_path')) stored,
         scd_internal.start_flow(stored, start_after, is_new => false) flow
$$;
COMMENT ON FUNCTION scd_alter_flow IS 'changes the settings that are not NULL, and keeps what the flow has loaded';

CREATE FUNCTION scd_drop_flow(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET citus.enable_unsafe_triggers = on AS $$
DECLARE
    flow scd_internal.flows := scd_internal.flow_named(name);
    dependent text;
BEGIN
    PERFORM scd_internal.require_owner(flow.target);
    SELECT f.name INTO dependent FROM scd_internal.flows f WHERE flow.name = ANY (f.after) AND f.owner = flow.owner
    ORDER BY 1;
    IF FOUND THEN
        RAISE EXCEPTION 'cannot drop flow "%", because flow "%" runs after it', name, dependent
            USING ERRCODE = 'dependent_objects_still_exist',
                  HINT = 'Drop that flow first, or change its "after" with scd_alter_flow.';
    END IF;

    PERFORM scd_internal.keep_fact_checkpoint(name);
    IF NOT scd_internal.loads_facts(flow) THEN
        PERFORM scd_internal.drop_checkpoint(flow.target, name);
    ELSIF NOT EXISTS (SELECT FROM scd_internal.flows f WHERE f.target = flow.target AND f.name <> flow.name) THEN
        -- The trigger still serves a kept checkpoint, but must not hold back DROP EXTENSION, where Citus lets us say so.
        EXECUTE (SELECT coalesce(string_agg(format(
                     CASE WHEN NOT EXISTS (SELECT FROM scd_internal.fact_sources WHERE fact = flow.target AND checkpoint IS NOT NULL)
                          THEN 'DROP TRIGGER %I ON %s'
                          WHEN (scd_internal.citus_table(flow.target)).bounds IS NULL THEN 'ALTER TRIGGER %I ON %s DEPENDS ON EXTENSION scd' END,
                     tgname, flow.target), '; '), '') FROM pg_trigger
                 WHERE (tgrelid, tgfoid) = (flow.target, 'scd_internal.rewind_fact_flows'::regproc));
    END IF;
    DELETE FROM scd_internal.flows f WHERE f.name = flow.name;
    PERFORM scd_internal.remove_jobs(name, flow.owner);
END
$$;
COMMENT ON FUNCTION scd_drop_flow IS 'removes a flow and its schedule; a fact table keeps its checkpoint';
