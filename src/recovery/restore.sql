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

-- A restore trusts its rows, which holds only while the settings and types are those that they were written under.
CREATE FUNCTION scd_internal.require_sound_restore(relation regclass, revision bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    altered bigint;
BEGIN
    EXECUTE format('SELECT max(revision) FROM %s WHERE revision > $1 AND operation IN (''ALTER'', ''REGISTER'')', d.log_table)
    INTO altered USING revision;
    PERFORM scd_internal.fail('22000', format('the rows of revision %s do not fit the present settings of dimension %s', revision, relation),
                              format('Key (%s)=(%s): %s', scd_internal.quoted(d.business_key), business_key, detail),
                              format('Restore revision %s or a later one. Or first register the table as it was then.', altered))
    FROM scd_internal.row_problems(d, relation, errors_only => true) WHERE altered IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.require_sound_restore IS 'refuses restored rows that break rules which the dimension has got since';
