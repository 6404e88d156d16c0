-- Files as queries, for the callers that are written in SQL. open.c has the rules.

CREATE FUNCTION scd_internal.open_file(content bytea, file text, is_json boolean, encoding text, rename jsonb, key text[], used text[],
                                       keeps_bad_rows boolean, OUT handle bigint, OUT from_item text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_open_file';
COMMENT ON FUNCTION scd_internal.open_file IS 'SQL for the rows of a file, which is valid until close_file or the end of the transaction';

CREATE FUNCTION scd_internal.close_file(handle bigint) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_close_file';
COMMENT ON FUNCTION scd_internal.close_file IS 'frees what open_file keeps';

CREATE FUNCTION scd_internal.file_rows(handle bigint) RETURNS SETOF record
    LANGUAGE c STRICT ROWS 100000 AS 'MODULE_PATHNAME', 'scd_file_rows';
COMMENT ON FUNCTION scd_internal.file_rows IS 'the rows of an open file, each with its line and its fault';

CREATE FUNCTION scd_internal.file_query(content bytea, file text, file_format text, encoding text, rename jsonb, key text[], used text[],
                                        keeps_bad_rows boolean, OUT handle bigint, OUT query text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_json boolean := scd_internal.choice('file_format', file_format, 'csv', 'json') = 'json';
    from_item text;
    fields text;
    has_rows boolean;
BEGIN
    SELECT * INTO handle, from_item FROM scd_internal.open_file(content, file, is_json, encoding, rename, key, used, keeps_bad_rows);
    query := 'SELECT * FROM ' || from_item;
    IF is_json THEN
        -- Each name of a field becomes a column, in whatever letter case it is written.
        EXECUTE format($q$
            SELECT string_agg(format('COALESCE(%%s) AS %%I, ', spellings, name), '' ORDER BY line, name)
            FROM (SELECT (array_agg(name ORDER BY line, name))[1], min(line), string_agg(format('pg_catalog.jsonb_object_field_text(doc, %%L)', name), ', ' ORDER BY line, name)
                  FROM (SELECT name, min(scd_line)
                        FROM %s, jsonb_object_keys(CASE jsonb_typeof(doc) WHEN 'object' THEN doc END) name
                        WHERE octet_length(name) BETWEEN 1 AND 63 AND name NOT IN ('scd_line', 'scd_fault') GROUP BY name) names(name, line)
                  GROUP BY lower(name)) fields(name, line, spellings)$q$, from_item) INTO fields;
        IF fields IS NULL THEN
            EXECUTE format('SELECT EXISTS (%s)', query) INTO has_rows;
            IF NOT has_rows THEN
                query := NULL;
                RETURN;
            END IF;
            fields := (SELECT string_agg(format('NULL::pg_catalog.text AS %I, ', name), '') FROM unnest(coalesce(used, key)) name);
        END IF;
        query := format($q$SELECT %sscd_line, COALESCE(scd_fault, CASE WHEN pg_catalog.jsonb_typeof(doc) OPERATOR(pg_catalog.<>) 'object'
                               THEN pg_catalog.concat(E'the document is no JSON object\n', doc) END) AS scd_fault FROM %s$q$, fields, from_item);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.file_query IS
    'opens a file, and gives a query with a text column for each of its columns or fields, then scd_line and scd_fault; NULL for JSON without rows';

CREATE FUNCTION scd_internal.folder_files(folder text) RETURNS SETOF text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_folder_files';
COMMENT ON FUNCTION scd_internal.folder_files IS 'the names of the files in a folder on the server';

CREATE FUNCTION scd_internal.file_fingerprint(file text, known bigint) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_file_fingerprint';
COMMENT ON FUNCTION scd_internal.file_fingerprint IS 'a number for the bytes of a file on the server; the known one if they are the same';
