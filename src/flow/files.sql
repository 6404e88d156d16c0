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

-- Longer runs of digits are times, which compare from the left.
CREATE FUNCTION scd_internal.file_rank(name text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT regexp_replace(regexp_replace(name COLLATE "C", '[0-9]+', E'0000000\\&', 'g'), '0*([0-9]{8,})', E'\\1', 'g')
$$;
COMMENT ON FUNCTION scd_internal.file_rank IS 'sorts names by their bytes, but 9 before 10';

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
        GROUP BY m.path ORDER BY scd_internal.file_rank(m.path) COLLATE "C", m.path COLLATE "C";
    ELSE
        RETURN QUERY
        SELECT m.path, c.value, '{}'::bigint[], false, scd_internal.replay_from(flow, c.rewound_to)
        FROM scd_internal.files_matching(flow.options ->> 'file') m LEFT JOIN scd_internal.checkpoints(flow.target, flow.name) c ON c.file = m.name
        ORDER BY scd_internal.file_rank(m.path) COLLATE "C", m.path COLLATE "C";
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.matched_files IS 'the files of a flow in order, each with the fingerprint that it had when it was loaded';

-- Names tell the order if they agree up to a date. Numbered upserts may be parts that have no order, but snapshots are not.
CREATE FUNCTION scd_internal.refuse_late_files(flow scd_internal.flows) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55000', format('file "%s" comes late, and would overwrite what "%s" has loaded', name, newest),
        hint => 'Move it out of the folder, or give the flow the rows'' times in "as_of_column", or in "effective" for an upsert. '
                'To load the files in order, undo the later ones with scd_restore, and run the flow again.')
    FROM (SELECT name, is_loaded, rank, max(rank) FILTER (WHERE is_loaded) OVER series AS newest_rank,
                 first_value(name) OVER (series ORDER BY is_loaded DESC, rank DESC) AS newest
          FROM (SELECT name, file IS NOT NULL FROM scd_internal.files_matching(flow.options ->> 'file') m
                FULL JOIN (SELECT file, file AS name FROM scd_internal.checkpoints(flow.target, flow.name)) c USING (name)) f(name, is_loaded),
               coalesce(substring(name COLLATE "C" FROM '20[0-9]{2}[-_.]?[01][0-9][-_.]?[0-3][0-9](?:[-_.:T]?[0-9]+)*'),
                        CASE WHEN lower(flow.options ->> 'mode') = 'snapshot' THEN substring(name COLLATE "C" FROM '^[^0-9]*([0-9]+)[^0-9]*$') END) stamp,
               LATERAL (SELECT scd_internal.file_rank(stamp) COLLATE "C") ranked(rank)
          WHERE stamp IS NOT NULL
          WINDOW series AS (PARTITION BY split_part(name COLLATE "C", stamp, 1))) files
    WHERE NOT is_loaded AND rank < newest_rank
      AND NOT flow.options ?| '{as_of_column,envelope}'
      AND NOT (lower(coalesce(flow.options ->> 'mode', 'upsert')) = 'upsert' AND flow.options ? 'effective' AND NOT flow.options ? 'effective_to')
$$;
COMMENT ON FUNCTION scd_internal.refuse_late_files IS 'raises 55000 for a new file that is older than a loaded one, where the later load wins';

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
    PERFORM scd_internal.refuse_late_files(flow) WHERE NOT scd_internal.loads_facts(flow);
    FOR file IN SELECT * FROM scd_internal.matched_files(flow) LOOP
        path := file.path;
        replay_from := file.replay_from;
        fingerprint := scd_internal.file_fingerprint(path, file.known);
        IF file.known IS NULL AND file.is_direct THEN
            RAISE EXCEPTION 'scd_load_facts has loaded file "%" already', path
                USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Move it out of the folder. To load it once more, call that with again => true.';
        ELSIF file.known IS NULL THEN
            CONTINUE WHEN EXISTS (SELECT FROM unnest(file.namesakes) other WHERE scd_internal.file_fingerprint(path, other) = other);
            RETURN NEXT;
        ELSIF fingerprint <> file.known THEN
            RAISE EXCEPTION 'file "%" has changed since it was loaded', path
                USING ERRCODE = 'object_not_in_prerequisite_state',
                      HINT = 'Move it out of the folder. ' || CASE WHEN scd_internal.loads_facts(flow) THEN 'Put its new and mended rows in a new file.'
                                                                   ELSE 'To load it as it is now, give it a new name.' END;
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
