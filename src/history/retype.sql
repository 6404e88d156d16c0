-- Converting the keys in marks, packs, members, scopes and handovers, as ALTER COLUMN TYPE has converted those of the versions.

CREATE FUNCTION scd_internal.marks_of_pack(packed bytea, key_columns integer) RETURNS TABLE (key text[], at timestamptz)
    LANGUAGE c STRICT IMMUTABLE AS 'MODULE_PATHNAME', 'scd_marks_of_pack';
COMMENT ON FUNCTION scd_internal.marks_of_pack IS 'the marks in a row of a state table';

CREATE FUNCTION scd_internal.cell_text(value anyelement) RETURNS text
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'scd_cell_text';
COMMENT ON FUNCTION scd_internal.cell_text IS 'a value as the scope of a state row spells it';

-- "source" is a format for the text of the n-th key column.
CREATE FUNCTION scd_internal.typed_key(d scd_internal.dimensions, source text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format('(%s)::%s AS %I', format(source, number), format_type(scd_internal.type_under_domains(type), -1), name), ', ' ORDER BY number)
    FROM scd_internal.columns(d.marks_table) WHERE number <= cardinality(d.business_key)
$$;
COMMENT ON FUNCTION scd_internal.typed_key IS 'a select list that reads texts as the key columns of the marks';

CREATE FUNCTION scd_internal.unpack_marks(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('WITH pack AS (DELETE FROM %s WHERE starts_with(name, ''packed'') RETURNING packed) '
                   'INSERT INTO %s SELECT %s, at FROM pack, scd_internal.marks_of_pack(packed, $1) ON CONFLICT DO NOTHING',
                   d.state_table, d.marks_table, scd_internal.typed_key(d, 'key[%s]')) USING cardinality(d.business_key);
END
$$;
COMMENT ON FUNCTION scd_internal.unpack_marks IS 'turns all packed marks into rows of the marks table, without a revision';

CREATE FUNCTION scd_internal.split_lines(lines text) RETURNS TABLE (n bigint, letter text, fields text[])
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT n, left(line, 1), ARRAY(
        SELECT array_to_string(ARRAY(SELECT replace(replace(part, E'\\t', E'\t'), E'\\n', E'\n') FROM string_to_table(field, E'\\\\') part), E'\\')
        FROM string_to_table(substr(line, 3), E'\t') field)
    FROM string_to_table(lines, E'\n') WITH ORDINALITY l(line, n) WHERE line <> ''
$$;
COMMENT ON FUNCTION scd_internal.split_lines IS 'the lines of a chunk that has no nulls';

CREATE FUNCTION scd_internal.joined_line(letter text, fields text[]) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT letter || string_agg(E'\t' || coalesce(replace(replace(replace(field, E'\\', E'\\\\'), E'\t', E'\\t'), E'\n', E'\\n'), E'\\N'), '') || E'\n'
    FROM unnest(fields) field
$$;
COMMENT ON FUNCTION scd_internal.joined_line IS 'a line as a chunk stores it';

-- Each conversion is a USING clause over the columns of the marks: NULL for none, and empty if it reads more than the key.
CREATE FUNCTION scd_internal.key_conversion(d scd_internal.dimensions, conversions text[]) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Packs hold keys as text, which stays the same among these types.
    spelled_alike CONSTANT text := '^(integer|bigint|(text|character varying[(0-9)]*) COLLATE "default")$';
    key record;
    changes text[];
    cells text[];
    labels text[];
    fields text[] := ARRAY(SELECT format('fields[%s]', n) FROM generate_subscripts(d.business_key, 1) n);
    is_tie CONSTANT text := 'relation OPERATOR(pg_catalog.=) ANY (''{t,h}'') AND lines OPERATOR(pg_catalog.<>) ''''';
    has_ties boolean;
    is_lost boolean;
BEGIN
    IF NOT ARRAY[d.marks_table, d.members_table, d.state_table] <@ scd_internal.verified_side_tables(d) THEN
        RETURN NULL;
    ELSIF array_remove(conversions, NULL) <> '{}' AND d.changes_table = ANY (scd_internal.verified_side_tables(d)) THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %s)', d.changes_table, is_tie) INTO has_ties;
    END IF;
    FOR key IN
        SELECT n, c.name, c.definition, mark.name AS mark, mark.definition AS former, conversions[n] AS conversion
        FROM unnest(d.business_key) WITH ORDINALITY k(name, n)
        JOIN scd_internal.columns(d.dimension) c USING (name)
        JOIN scd_internal.columns(d.marks_table) mark ON mark.number = n
        WHERE c.definition <> mark.definition OR conversions[n] IS NOT NULL ORDER BY n
    LOOP
        IF key.conversion IS NOT NULL OR key.definition !~ spelled_alike OR key.former !~ spelled_alike THEN
            PERFORM scd_internal.unpack_marks(d);
        END IF;
        -- A scope may lack the other key columns.
        EXECUTE format('SELECT $1 AND EXISTS (SELECT FROM %s UNION ALL SELECT FROM %s) OR EXISTS (SELECT FROM %s WHERE scope ? $2 AND ($1 OR NOT scope ?& $3))',
                       d.marks_table, d.members_table, d.state_table)
            INTO is_lost USING key.conversion = '' IS TRUE, key.n::text, ARRAY(SELECT m[1] FROM regexp_matches(key.conversion, E'\\mkey_(\\d+)\\M', 'g') m);
        IF is_lost OR has_ties AND key.conversion = '' THEN
            RAISE EXCEPTION 'cannot convert key column "%" of % with the help of columns outside the key%', key.name, d.dimension,
                            CASE WHEN key.conversion <> '' THEN ' of a scope' ELSE '' END
                USING ERRCODE = 'feature_not_supported',
                      DETAIL = 'The marks and former keys of the dimension hold only keys and times, and must be converted too.',
                      HINT = 'Read only key columns in USING, or first drop the marks with scd_prune and marks_before, or with scd_unregister and purge.';
        END IF;
        key.conversion := CASE key.conversion WHEN '' THEN 'NULL' ELSE key.conversion END;
        changes := changes || format('ALTER %I TYPE %s%s', key.mark, key.definition, ' USING ' || key.conversion);
        fields[key.n] := format('scd_internal.cell_text((%s)::%s)', coalesce(key.conversion, key.mark), key.definition);
        labels := labels || key.n::text;
        cells := cells || format('CASE WHEN pg_catalog.jsonb_extract_path_text(scope, %L) IS NULL THEN ''{}'' '
                                 'ELSE pg_catalog.jsonb_build_object(%1$L, scd_internal.cell_text((%s)::%s)) END',
                                 key.n, coalesce(key.conversion, key.mark), key.definition);
    END LOOP;
    -- DISTINCT also makes every row go before the first comes back.
    RETURN CASE WHEN changes IS NOT NULL THEN format(
        'WITH former AS (DELETE FROM %s WHERE pg_catalog.jsonb_exists_any(scope, %L) RETURNING *) INSERT INTO %1$s (name, at, scope) '
        'SELECT DISTINCT name, at, scope OPERATOR(pg_catalog.||) %3$s FROM former, LATERAL (SELECT %s) marks; '
        'ALTER TABLE %s %s; ALTER TABLE %s %6$s',
        d.state_table, labels, array_to_string(cells, ' OPERATOR(pg_catalog.||) '),
        scd_internal.typed_key(d, 'pg_catalog.jsonb_extract_path_text(scope, ''%s'')'),
        d.marks_table, array_to_string(changes, ', '), d.members_table)
        || CASE WHEN has_ties THEN format(
        '; UPDATE %s SET lines = (SELECT pg_catalog.string_agg(scd_internal.joined_line(letter, pg_catalog.array_cat(ARRAY[%s], fields[%s:])), '''' ORDER BY n) '
        'FROM scd_internal.split_lines(lines), LATERAL (SELECT %s) marks) WHERE %s',
        d.changes_table, array_to_string(fields, ', '), cardinality(fields) + 1, scd_internal.typed_key(d, 'fields[%s]'), is_tie) ELSE '' END END;
END
$$;
COMMENT ON FUNCTION scd_internal.key_conversion IS 'SQL that converts the stored keys as a command converted those of the dimension; NULL if none is needed';

-- No revision records this: the audit gives its older lines the new label too.
CREATE FUNCTION scd_internal.relabel_cells(d scd_internal.dimensions, slots integer[], former text, label text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.require_unsharded(d.dimension, 'renaming a label of an enum');
    SELECT scd_internal.as_owner(d.state_table, format('UPDATE %s SET scope = scope || %L WHERE scope @> %L', d.state_table,
                                                       jsonb_build_object(cell, label), jsonb_build_object(cell, former)))
    FROM unnest(slots) slot, coalesce(array_position(scd_internal.slots(d, d.business_key), slot)::text, 'c' || slot) cell
    WHERE d.state_table = ANY (scd_internal.verified_side_tables(d)) AND 'state' NOT IN (SELECT scd_internal.damaged_side_tables(d))
$$;
COMMENT ON FUNCTION scd_internal.relabel_cells IS 'gives the scopes on some columns the new name of an enum label';
