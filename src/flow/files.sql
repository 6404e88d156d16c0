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
