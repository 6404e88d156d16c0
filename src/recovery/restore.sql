-- Restoring a revision.

CREATE PROCEDURE scd_restore(dimension regclass, revision bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_restore';
COMMENT ON PROCEDURE scd_restore IS 'makes a dimension what it was after a revision, by a new revision that can be undone';

-- After a merge, nothing tells which of the new key's facts had the old one.
CREATE FUNCTION scd_internal.rekeyed_facts(relation regclass, revision bigint) RETURNS TABLE (fact oid, sql text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    rekey record;
BEGIN
    FOR rekey IN EXECUTE format('SELECT revision, ARRAY(SELECT jsonb_array_elements_text(details #> ''{arguments,new_key}'')) AS key FROM %s'
                                ' WHERE revision > $1 AND operation = ''REKEY'' AND jsonb_typeof(details #> ''{arguments,new_key}'') = ''array''', d.log_table) USING revision
    LOOP
        RETURN QUERY
        SELECT l.fact::oid, format('SELECT scd_internal.fail(''23503'', %L, %L, %L) FROM %s f, (%s) moved WHERE %s',
                                   format('cannot take back the change of key in revision %s of %s', rekey.revision, relation),
                                   format('Rows of %s have the new key, and would keep it.', l.fact),
                                   'Change the key back with scd_rekey. Or unlink the table, restore, give its rows their old key, and link it again.',
                                   l.fact, scd_internal.one_key_sql(relation, rekey.key), scd_internal.same_key_sql(l, d, 'moved', scd_internal.fact_keys_sql(l)))
        FROM scd_internal.links l WHERE l.dimension = relation AND l.restate = 'always';
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.rekeyed_facts IS 'statements that refuse a restore which would part facts from their key';
