-- Restoring a revision.

CREATE PROCEDURE scd_restore(dimension regclass, revision bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_restore';
COMMENT ON PROCEDURE scd_restore IS 'makes a dimension what it was after a revision, by a new revision that can be undone';

-- A restore trusts its rows, which holds only while the settings and types are those that they were written under.
CREATE FUNCTION scd_internal.require_sound_restore(relation regclass, revision bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    altered bigint;
BEGIN
    -- Each shard checks its own rows. Citus cannot take a fact to another shard.
    IF d.shard_tables IS NOT NULL THEN
        PERFORM scd_internal.fail('0A000', format('cannot take distributed facts past the change of key in revision %s of %s', revisions[1], relation),
                                  hint => 'Unlink the tables, restore, give their rows the right keys, and link them again.')
        FROM scd_internal.links, scd_internal.key_moves(dimension, revision) WHERE dimension = relation;
        RETURN;
    END IF;
    -- The handovers would stay, and lead an erasure to the wrong versions; see audit/format.h.
    EXECUTE format($sql$SELECT max(revision) FROM %s WHERE revision > $1 AND relation = 't' AND lines <> ''$sql$, d.changes_table) INTO altered USING revision;
    PERFORM scd_internal.fail('55000', format('cannot restore %s past revision %s, in which a tracked row changed its key or was brought back', relation, altered),
                              hint => 'Restore that revision or a later one, or use scd_undo, scd_revert or scd_correct.') WHERE altered IS NOT NULL;
    EXECUTE format('SELECT max(revision) FROM %s WHERE revision > $1 AND operation IN (''ALTER'', ''REGISTER'')', d.log_table)
    INTO altered USING revision;
    PERFORM scd_internal.fail('22000', format('the rows of revision %s do not fit the present settings of dimension %s', revision, relation),
                              format('Key (%s)=(%s): %s', scd_internal.quoted(d.business_key), business_key, detail),
                              format('Restore revision %s or a later one. Or first register the table as it was then.', altered))
    FROM scd_internal.row_problems(d, relation, errors_only => true) WHERE altered IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.require_sound_restore IS 'refuses restored rows that break rules which the dimension has got since';
