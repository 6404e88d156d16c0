-- Flows that read files on the server.
--
-- A file that is loaded once has a checkpoint of its own, whose value is its fingerprint. So it counts as
-- loaded just as long as its rows do: after a crash, a restore, TRUNCATE, or in a dump.

CREATE FUNCTION scd_internal.files_matching(pattern text) RETURNS TABLE (name text, path text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    folder text := coalesce(substring(pattern FROM '^.*/'), '');
    mask text := substr(pattern, length(folder) + 1);
BEGIN
    IF strpos(folder, '*') > 0 OR mask = '' THEN
        RAISE EXCEPTION 'invalid value for option "file": %', quote_literal(pattern)
            USING ERRCODE = 'invalid_parameter_value', HINT = 'It must end with a name, and only that may hold *, as in /srv/import/*.csv.';
    END IF;
    RETURN QUERY
    SELECT f, folder || f FROM scd_internal.folder_files(folder || '.') f
    WHERE f COLLATE "C" LIKE replace(regexp_replace(mask, '[%_/]', E'/\\&', 'g'), '*', '%') ESCAPE '/'
      AND (left(f, 1) <> '.' OR left(mask, 1) = '.');
END
$$;
COMMENT ON FUNCTION scd_internal.files_matching IS 'the files that match a pattern; as in a shell, * passes over those that begin with a dot';

-- Flows share what a fact table has loaded, so there the folder counts. Of the namesakes elsewhere, the one with the same bytes has only moved.
CREATE FUNCTION scd_internal.matched_files(flow scd_internal.flows) RETURNS TABLE (path text, known bigint, namesakes bigint[], is_direct boolean, replay_from timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF scd_internal.loads_facts(flow) THEN
        RETURN QUERY
        SELECT m.path, max(s.checkpoint) FILTER (WHERE s.source = 'file ' || m.path), array_remove(array_agg(s.checkpoint), NULL),
               bool_or(s.is_direct AND s.source = 'file ' || m.path), NULL::timestamptz
        FROM scd_internal.files_matching(flow.options ->> 'file') m
             LEFT JOIN scd_internal.fact_sources s ON s.fact = flow.target AND substring(s.source FROM '^file (?:.*/)?([^/]*)$') = m.name
        GROUP BY m.path ORDER BY m.path COLLATE "C";
    ELSE
        RETURN QUERY
        SELECT m.path, c.value, '{}'::bigint[], false, scd_internal.replay_from(flow, c.rewound_to)
        FROM scd_internal.files_matching(flow.options ->> 'file') m LEFT JOIN scd_internal.checkpoints(flow.target, flow.name) c ON c.file = m.name
        ORDER BY m.path COLLATE "C";
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.matched_files IS 'the files of a flow in order, each with the fingerprint that it had when it was loaded';

CREATE FUNCTION scd_internal.new_files(flow scd_internal.flows) RETURNS TABLE (path text, fingerprint bigint, replay_from timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    file record;
BEGIN
    path := flow.options ->> 'file';
    IF strpos(path, '*') = 0 AND NOT scd_internal.loads_facts(flow) THEN
        RETURN NEXT;
        RETURN;
    END IF;
    FOR file IN SELECT * FROM scd_internal.matched_files(flow) LOOP
        path := file.path;
        replay_from := file.replay_from;
        fingerprint := scd_internal.file_fingerprint(path, file.known);
        IF file.known IS NULL AND file.is_direct THEN
            RAISE EXCEPTION 'scd_load_facts has loaded file "%" already', path
                USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Move it out of the folder. To load it once more, give it a new name.';
        ELSIF file.known IS NULL THEN
            CONTINUE WHEN EXISTS (SELECT FROM unnest(file.namesakes) other WHERE scd_internal.file_fingerprint(path, other) = other);
            RETURN NEXT;
        ELSIF fingerprint <> file.known THEN
            RAISE EXCEPTION 'file "%" has changed since it was loaded', path
                USING ERRCODE = 'object_not_in_prerequisite_state',
                      HINT = 'Move it out of the folder. To load it as it is now, give it a new name.';
        ELSIF replay_from IS NOT NULL THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.new_files IS
    'the files that a run loads, in order; one without a fingerprint is loaded by every run';

CREATE FUNCTION scd_internal.require_unchanged(path text, fingerprint bigint) RETURNS void
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55006', format('file "%s" changed while it was read', path),
                             hint => 'Write it under another name, and rename it once it is complete.')
    WHERE scd_internal.file_fingerprint(path, fingerprint) <> fingerprint
$$;
COMMENT ON FUNCTION scd_internal.require_unchanged IS 'raises 55006 unless a file still has that fingerprint';

CREATE FUNCTION scd_internal.run_file_flow(flow scd_internal.flows) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    started pg_catalog.timestamptz := pg_catalog.clock_timestamp();
    file record;
    options pg_catalog.jsonb;
    result record;
    source_rows bigint := 0;
    rejected bigint := 0;
BEGIN
    PERFORM scd_internal.restate_changes(flow.target) WHERE scd_internal.loads_facts(flow);
    FOR file IN SELECT * FROM scd_internal.new_files(flow) LOOP
        options := pg_catalog.jsonb_concat(flow.options, pg_catalog.jsonb_build_object('flow', flow.name, 'file', file.path, 'checkpoint', file.fingerprint,
                                                                                       'replay_from', file.replay_from));
        IF scd_internal.loads_facts(flow) THEN
            SELECT scd_internal.append_file(flow.target, NULL, options, pg_catalog.concat('file ', pg_catalog.jsonb_object_field_text(flow.options, 'file')))
                   AS inserted, 0::bigint AS source_rows, 0::bigint AS rejected INTO result;
            IF pg_catalog.lower(pg_catalog.jsonb_object_field_text(options, 'on_error')) OPERATOR(pg_catalog.=) 'reject' AND result.inserted IS NOT NULL THEN
                result.rejected := scd_internal.rejected_facts(flow.target);
            END IF;
            result.inserted := COALESCE(result.inserted, 0);
            result.source_rows := result.inserted OPERATOR(pg_catalog.+) result.rejected;
            INSERT INTO scd_internal.fact_sources (fact, source, checkpoint) VALUES (flow.target, pg_catalog.concat('file ', file.path), file.fingerprint)
            ON CONFLICT (fact, source) DO UPDATE SET checkpoint = excluded.checkpoint;
            RAISE NOTICE 'flow "%", file "%": % inserted', flow.name, file.path, result.inserted;
        ELSE
            SELECT * INTO result FROM scd_internal.load(flow.target, options);
            RAISE NOTICE 'flow "%", file "%": % read, % inserted, % closed, % updated, % deleted, % rejected',
                flow.name, file.path, result.source_rows, result.inserted, result.closed, result.updated, result.deleted, result.rejected;
        END IF;
        PERFORM scd_internal.require_unchanged(file.path, file.fingerprint);
        source_rows := source_rows OPERATOR(pg_catalog.+) result.source_rows;
        rejected := rejected OPERATOR(pg_catalog.+) result.rejected;
    END LOOP;
    IF NOT FOUND THEN
        RAISE NOTICE 'flow "%": no new files', flow.name;
    END IF;
    PERFORM scd_internal.record_run(flow, source_rows, NULL, NULL), scd_internal.log_run(flow.name, started, source_rows, rejected);
END
$$;
COMMENT ON FUNCTION scd_internal.run_file_flow IS 'loads the new files of a flow, whose target is locked';

-- No header is known yet. JSON without rows stands in, since it may have any field.
CREATE FUNCTION scd_internal.file_trial_options(flow scd_internal.flows) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(*), scd_internal.choice('file_format', coalesce(flow.options ->> 'file_format', 'csv'), 'csv', 'json')
    FROM scd_internal.files_matching(flow.options ->> 'file');
    SELECT flow.options - ARRAY(SELECT name FROM scd_internal.load_options() WHERE is_condition OR name = 'file')
           || '{"content": "", "file_format": "json"}';
$$;
COMMENT ON FUNCTION scd_internal.file_trial_options IS 'checks the folder of a flow, and gives its options for a load of no rows';
