-- Converting the stores of 1.0 and 1.1, and their lines in the audit.
--
-- A member was a mark at -infinity, with 2 as the tiebreak of a reserved one, and the state had a row "members".
-- The values of a scope followed the name of its state rows, as in: snapshot 2="EU".

CREATE FUNCTION scd_internal.split_former_name(former text, OUT name text, OUT scope jsonb)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    name := former;
    scope := '{}';
    IF former ~ E'^(snapshot|as_of) c?-?\\d+=' THEN
        name := split_part(former, ' ', 1);
        SELECT jsonb_object_agg(part[1], part[2]::jsonb) INTO scope FROM regexp_matches(former, E' (c?-?\\d+)=(null|"(?:[^"\\\\]|\\\\.)*")', 'g') part;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.split_former_name IS 'the name and the scope of a state row that had both in its name';

-- A scope is JSON, so the backslash is all that a line escapes in it.
CREATE FUNCTION scd_internal.converted_state_lines(lines text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(string_agg(array_to_string(
               CASE WHEN field[1] IN ('I', 'A') THEN ARRAY[field[1], split.name, split.scope, field[3]]
                    ELSE ARRAY[field[1], split.name, field[3], field[4], coalesce(field[5], E'\\N'), split.scope] END, E'\t') || E'\n', '' ORDER BY n), '')
    FROM string_to_table(lines, E'\n') WITH ORDINALITY l(line, n), string_to_array(line, E'\t') field,
         LATERAL (SELECT CASE WHEN scope = '{}' THEN field[2] ELSE name END, replace(scope::text, E'\\', E'\\\\')
                  FROM scd_internal.split_former_name(replace(field[2], E'\\\\', E'\\'))) split(name, scope)
    WHERE line <> '' AND field[2] <> 'members'
$$;
COMMENT ON FUNCTION scd_internal.converted_state_lines IS 'a chunk of changes to the state, with a field for the scope';

CREATE FUNCTION scd_internal.split_member_lines(lines text, key_columns integer, OUT marks text, OUT members text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(string_agg(line || E'\n', '' ORDER BY n) FILTER (WHERE field[key_columns + 2] <> '-infinity'), ''),
           string_agg(array_to_string(field[:key_columns + 1] || CASE WHEN field[1] IN ('D', 'B') THEN left((field[key_columns + 3] = '2')::text, 1) END,
                                      E'\t') || E'\n', '' ORDER BY n) FILTER (WHERE field[key_columns + 2] = '-infinity')
    FROM string_to_table(lines, E'\n') WITH ORDINALITY l(line, n), string_to_array(line, E'\t') field
    WHERE line <> ''
$$;
COMMENT ON FUNCTION scd_internal.split_member_lines IS 'a chunk of changes to the marks without those of members, and these as changes to the members';

-- Each statement runs as the owner, whose triggers it may fire.
CREATE FUNCTION scd_internal.convert_former_stores(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.as_owner(d.dimension, statement) FROM (VALUES
        (ARRAY[d.state_table], format('DELETE FROM %s WHERE name = ''members''', d.state_table)),
        (ARRAY[d.state_table], format('UPDATE %s SET (name, scope) = (SELECT * FROM scd_internal.split_former_name(name)) '
                                      'WHERE name ~ ''^(snapshot|as_of) c?-?[0-9]+=''', d.state_table)),
        (ARRAY[d.marks_table, d.members_table], format(
            'WITH member AS (DELETE FROM %s WHERE at = ''-infinity'' AND tiebreak IS NOT NULL RETURNING %s, tiebreak = 2) INSERT INTO %s TABLE member',
            d.marks_table, (SELECT string_agg('key_' || n, ', ') FROM generate_subscripts(d.business_key, 1) n), d.members_table)),
        (ARRAY[d.changes_table], format('UPDATE %s SET columns = 5, lines = scd_internal.converted_state_lines(lines) WHERE relation = ''s'' AND columns < 5',
                                        d.changes_table)),
        (ARRAY[d.changes_table], format($sql$
            WITH split AS (SELECT revision, chunk, marks, members FROM %s, scd_internal.split_member_lines(lines, %s)
                           WHERE relation = 'm' AND strpos(lines, E'\t-infinity') > 0 AND members IS NOT NULL),
                 kept AS (UPDATE %1$s c SET lines = marks FROM split WHERE (c.revision, c.chunk) = (split.revision, split.chunk))
            INSERT INTO %1$s SELECT revision, (SELECT max(chunk) FROM %1$s c WHERE c.revision = split.revision) + row_number() OVER (PARTITION BY revision),
                                    'k', %2$s + 1, members FROM split$sql$, d.changes_table, cardinality(d.business_key)))
    ) step(tables, statement)
    WHERE tables <@ scd_internal.verified_side_tables(d)
$$;
COMMENT ON FUNCTION scd_internal.convert_former_stores IS 'stores members and scopes as what they are, where an earlier release did not';
