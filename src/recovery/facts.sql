-- Giving linked facts another business key, and taking that back. Keys come as text, in the order of their columns.
--
-- A change of key leaves a digest of the facts that it moved, and a restore moves only facts that have that digest.
-- It lies apart from the log, whose readers may not see the facts.

CREATE FUNCTION scd_internal.with_key_sql(link scd_internal.links, key text[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('(%s) former WHERE %s', scd_internal.one_key_sql(link.dimension, key),
                  scd_internal.same_key_sql(link, scd_internal.linked_dimension(link), 'former', scd_internal.fact_keys_sql(link)))
$$;
COMMENT ON FUNCTION scd_internal.with_key_sql IS 'a FROM item and a WHERE clause that pick the facts f of one key';

-- A dimension's keys are counted, since its versions split and join with its parent's.
CREATE FUNCTION scd_internal.facts_with_key(dimension regclass, key text[]) RETURNS TABLE (fact oid, sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT fact, CASE WHEN scd_internal.is_registered(fact) THEN scd_internal.distinct_keys_sql(fact, format('(SELECT f.* FROM %s) f', rows_sql))
                      ELSE 'SELECT FROM ' || rows_sql END
    FROM scd_internal.links l, format('%s f, %s', fact, scd_internal.with_key_sql(l, key)) rows_sql WHERE l.dimension = $1
$$;
COMMENT ON FUNCTION scd_internal.facts_with_key IS 'queries with a row for each fact that has a key';

-- A fact is known by its table's key, or else by all its columns, but for those that links and this change of key write.
CREATE FUNCTION scd_internal.key_digests(link scd_internal.links, key text[], revisions bigint[]) RETURNS SETOF bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'iso_8601'
SET extra_float_digits = 1 SET bytea_output = 'hex' AS $$
DECLARE
    identity text[] := coalesce(
        (SELECT business_key FROM scd_internal.dimensions WHERE dimension = link.fact),
        (SELECT array_agg(name) FROM pg_constraint, scd_internal.columns(link.fact) WHERE conrelid = link.fact AND contype = 'p' AND number = ANY (conkey)));
    written text[] := scd_internal.linked_columns(link.fact)
                      || ARRAY(SELECT unnest(business_key) FROM scd_internal.links WHERE (fact, dimension) = (link.fact, link.dimension));
    total numeric;
BEGIN
    EXECUTE format('SELECT sum(hashtextextended(fact, 0)) FROM (SELECT %s ROW(%s)::text COLLATE "C" FROM %s f, %s) facts(fact)',
                   CASE WHEN scd_internal.is_registered(link.fact) THEN 'DISTINCT' END,
                   (SELECT string_agg(format('f.%I', name), ', ' ORDER BY number) FROM scd_internal.columns(link.fact)
                    WHERE name <> ALL (written) AND NOT is_computed AND (name = ANY (identity)) IS NOT FALSE),
                   link.fact, scd_internal.with_key_sql(link, key)) INTO total;
    RETURN QUERY SELECT hashtextextended(total || link.key_column COLLATE "C", revision) FROM unnest(revisions) revision WHERE total IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.key_digests IS 'what each of these revisions would store, had it moved the facts that have a key now; no row without facts';

CREATE FUNCTION scd_internal.key_digests_sql(link scd_internal.links, key text[], revisions bigint[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('scd_internal.key_digests(%L, %L, %L) moved(digest)', link, key, revisions)
$$;
COMMENT ON FUNCTION scd_internal.key_digests_sql IS 'a FROM item that calls key_digests';

CREATE FUNCTION scd_internal.note_digest(fact regclass, digest bigint) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
    INSERT INTO scd_internal.fact_digests VALUES (fact, digest) ON CONFLICT DO NOTHING RETURNING true
$$;
COMMENT ON FUNCTION scd_internal.note_digest IS 'remembers a digest of facts; true, or NULL if it was known';

CREATE FUNCTION scd_internal.notes_of_facts(dimension regclass, key text[], revision bigint) RETURNS TABLE (fact oid, sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT fact, format('SELECT scd_internal.note_digest(%s, digest) FROM %s', fact::oid, scd_internal.key_digests_sql(l, key, ARRAY[revision]))
    FROM scd_internal.links l WHERE l.dimension = $1
$$;
COMMENT ON FUNCTION scd_internal.notes_of_facts IS 'the statements that remember which facts a change of key is about to move';

-- Both keys change in one statement, since a foreign key may look at the row after each.
CREATE FUNCTION scd_internal.rekey_sql(link scd_internal.links, old_key text[], new_key text[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys text[] := scd_internal.key_literals(link.fact, link.business_key, new_key);
    changed text[] := ARRAY(SELECT name FROM unnest(link.business_key, old_key, new_key) k(name, old, new) WHERE old <> new);
    facts_sql text := scd_internal.with_key_sql(link, old_key);
    child scd_internal.dimensions := (SELECT d FROM scd_internal.dimensions d WHERE dimension = link.fact);
BEGIN
    RETURN QUERY
    SELECT format('SELECT scd_internal.fail(''23503'', %L, %L, %L) FROM %s f, %s',
                  format('cannot give the rows of %s their new key', link.fact), obstacle, mend, link.fact, facts_sql)
    FROM (SELECT format('The link of column "%s" to %s looks up the same column.', key_column, dimension),
                 'Unlink that column for the change of key, or give each link columns of its own.'
          FROM scd_internal.links WHERE fact = link.fact AND dimension <> link.dimension AND business_key && changed
          UNION ALL
          SELECT 'It would change the key of that dimension.', 'Unlink it for this call, and change its keys with scd_rekey.'
          WHERE child.business_key && changed
          UNION ALL
          SELECT 'An UPDATE of that table would make new versions.', 'Call scd_disable_triggers for it first.'
          WHERE child.triggers) refusals(obstacle, mend);
    RETURN NEXT format('UPDATE %s f SET (%s) = ROW(%s)%s FROM %s', link.fact, scd_internal.quoted(link.business_key), array_to_string(keys, ', '),
                       CASE WHEN child.scd_type IS DISTINCT FROM 2
                            THEN ', ' || scd_internal.assignments_sql(link, (scd_internal.correction_sql(link, 'd', true, keys)).value_sql) END,
                       facts_sql);
END
$$;
COMMENT ON FUNCTION scd_internal.rekey_sql IS 'the statements that move the facts of one link to another key, or refuse to';

CREATE FUNCTION scd_internal.rekeys_of_facts(dimension regclass, key text[], new_key text[]) RETURNS TABLE (fact oid, sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT fact, scd_internal.rekey_sql(l, key, new_key) FROM scd_internal.links l WHERE l.dimension = $1
$$;
COMMENT ON FUNCTION scd_internal.rekeys_of_facts IS 'the statements that give facts their new key';

-- Restores make the revisions a tree. The way leads back from the present to the last state that it
-- shares with the wanted revision, and on from there. Moves in a row that met no other facts make one.
CREATE FUNCTION scd_internal.key_moves(relation regclass, wanted bigint)
RETURNS TABLE (from_key text[], to_key text[], revisions bigint[], is_mixed boolean, is_merge boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    side regclass := (scd_internal.registered(relation)).log_table;
    ends bigint[] := ARRAY[9223372036854775807, wanted];
    later integer;
    oldest bigint;
    entry record;
    back jsonb := '[]';
    onward jsonb := '[]';
    moves jsonb := '[]';
    move jsonb;
    merges bigint[] := '{}';
BEGIN
    EXECUTE format('SELECT min(revision) FROM %s WHERE revision >= 0', side) INTO oldest;
    LOOP
        later := CASE WHEN ends[1] > ends[2] THEN 1 ELSE 2 END;
        EXECUTE format($sql$SELECT revision, details -> 'arguments' AS given, operation = 'REKEY' AND NOT details ? 'chunks' AS is_former
                            FROM %s WHERE revision > $1 AND revision <= $2 AND operation IN ('REKEY', 'RESTORE') ORDER BY revision DESC LIMIT 1$sql$, side)
            INTO entry USING ends[3 - later], ends[later];
        EXIT WHEN entry.revision IS NULL;
        PERFORM scd_internal.fail('23503', format('cannot take facts past the change of key in revision %s of %s', entry.revision, relation),
                                  'scd 1.1 did not record its keys.', 'Unlink the tables, restore, give their rows the right keys, and link them again.')
        WHERE entry.is_former;
        ends[later] := coalesce((entry.given ->> 'revision')::bigint, entry.revision - 1);
        CONTINUE WHEN jsonb_typeof(entry.given -> 'old_key') IS DISTINCT FROM 'array' OR jsonb_typeof(entry.given -> 'new_key') IS DISTINCT FROM 'array';
        move := jsonb_build_object('revisions', ARRAY[entry.revision], 'is_alone', entry.given -> 'other_facts' = '0');
        merges := merges || CASE WHEN entry.given -> 'merge' = 'true' THEN ARRAY[entry.revision] END;
        IF later = 1 THEN
            back := back || (move || jsonb_build_object('from_key', entry.given -> 'new_key', 'to_key', entry.given -> 'old_key'));
        ELSE
            onward := (move || jsonb_build_object('from_key', entry.given -> 'old_key', 'to_key', entry.given -> 'new_key', 'is_onward', true)) || onward;
        END IF;
    END LOOP;
    -- A load that was rolled back leaves a gap in the numbers.
    PERFORM scd_internal.fail('23503', format('cannot tell which keys the facts of %s had at revision %s', relation, wanted),
                              'A later restore went back to a revision that has been pruned since.', 'Unlink the tables, restore, and link them again.')
    WHERE least(ends[1], ends[2]) < least(wanted, oldest - 1, (scd_internal.registered(relation)).audit_from);

    FOR move IN SELECT jsonb_array_elements(back || onward) LOOP
        IF moves #> '{-1,to_key}' = move -> 'from_key' AND moves -> -1 @> '{"is_alone": true}' AND move @> '{"is_alone": true}' THEN
            IF moves #> '{-1,from_key}' = move -> 'to_key' THEN
                moves := moves - -1;
            ELSE
                moves := jsonb_set(moves, '{-1}', moves -> -1 || jsonb_build_object(
                    'to_key', move -> 'to_key', 'revisions', moves #> '{-1,revisions}' || (move -> 'revisions')));
            END IF;
            CONTINUE;
        END IF;
        moves := moves || move;
    END LOOP;
    RETURN QUERY SELECT m.from_key, m.to_key, m.revisions, (is_alone OR is_onward) IS NOT TRUE, m.revisions && merges
    FROM jsonb_to_recordset(moves) m(from_key text[], to_key text[], revisions bigint[], is_alone boolean, is_onward boolean);
END
$$;
COMMENT ON FUNCTION scd_internal.key_moves IS 'the changes of key that take facts to a revision, and whether each had joined them with others';

-- Past a merge, the parent's boundaries would stay in a linked history as its own instants.
CREATE FUNCTION scd_internal.restores_of_facts(dimension regclass, wanted bigint) RETURNS TABLE (fact oid, sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT fact, sql FROM scd_internal.key_moves(dimension, wanted) WITH ORDINALITY move, LATERAL (
        SELECT fact::oid, format(
            'SELECT scd_internal.fail(''23503'', %L, %L, %L) FROM %s WHERE %L OR scd_internal.note_digest(%s, digest)',
            format('cannot take facts past the change of key in revision %s of %s', revisions[1], dimension),
            format('The rows of %s that have the key are not just those that it moved.', fact),
            'Change the key back with scd_rekey first. After a merge, unlink the tables, restore, give their rows the right keys, and link them again.',
            scd_internal.key_digests_sql(l, from_key, revisions),
            is_mixed OR is_merge AND EXISTS (SELECT FROM scd_internal.dimensions child WHERE child.dimension = fact AND scd_type = 2), fact::oid), 0
        FROM scd_internal.links l WHERE l.dimension = $1
        UNION ALL
        SELECT * FROM scd_internal.rekeys_of_facts(dimension, from_key, to_key) WITH ORDINALITY) steps(fact, sql, step)
    ORDER BY move.ordinality, step
$$;
COMMENT ON FUNCTION scd_internal.restores_of_facts IS 'the statements that give facts the keys that they had at a revision, or refuse to';
