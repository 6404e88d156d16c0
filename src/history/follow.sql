-- Restating from SQL; restate.c and follow.c say how.

CREATE FUNCTION scd_internal.follow(dimension regclass, dry_run boolean) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_follow';
COMMENT ON FUNCTION scd_internal.follow IS 'brings every key of a linked dimension in line with its parents, and counts the rows';

CREATE FUNCTION scd_internal.restate_linked(dimension regclass, fact oid = 0, checks_keys boolean = false) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_restate_linked';
COMMENT ON FUNCTION scd_internal.restate_linked IS 'restates one table that is linked to a dimension, or all, after rows may have changed unseen';

CREATE FUNCTION scd_internal.parted_facts(dimension regclass, fact regclass) RETURNS TABLE (relid oid, sql text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT l.fact, format('SELECT scd_internal.fail(''23503'', %L, %L, %L) FROM %s f JOIN %s d ON d.%I OPERATOR(pg_catalog.=) f.%I'
                          ' WHERE (%s) IS NOT TRUE AND (f.%7$I OPERATOR(pg_catalog.=) %9$L) IS NOT TRUE',
                          format('the business keys of %s and %s no longer agree', l.fact, l.dimension),
                          format('Column "%s" points at versions of other keys.', l.key_column),
                          'Convert the columns of both tables in one transaction. If they were apart before, call scd_restate first.',
                          l.fact, l.dimension, d.surrogate_key, l.key_column, scd_internal.same_key_sql(l, d, 'd', scd_internal.fact_keys_sql(l)), l.missing_key)
    FROM scd_internal.links l, scd_internal.linked_dimension(l) d WHERE (l.dimension, l.fact) = ($1, $2) AND l.restate = 'always'
$$;
COMMENT ON FUNCTION scd_internal.parted_facts IS 'statements that refuse facts whose business key is not that of their version';

-- DDL converts one table at a time, and drops a partition only after scd has seen it. So its links wait for
-- the commit: these updates change nothing, but queue the triggers below.
CREATE FUNCTION scd_internal.restate_at_commit(relation regclass, retyped text[] = NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM scd_internal.links WHERE relation IN (fact, dimension)) THEN
        RETURN;
    END IF;
    EXECUTE (SELECT format('SET CONSTRAINTS %s.scd_check_keys, %1$s.scd_restate_link DEFERRED', extnamespace::regnamespace) FROM pg_extension WHERE extname = 'scd');
    UPDATE scd_internal.links l SET business_key = l.business_key FROM scd_internal.dimensions d
    WHERE d.dimension = l.dimension AND restate = 'always'
      AND retyped && CASE relation WHEN l.fact THEN l.business_key WHEN l.dimension THEN d.business_key END;
    UPDATE scd_internal.links l SET restate = restate FROM scd_internal.dimensions d
    WHERE d.dimension = l.dimension AND restate = 'always' AND relation IN (l.fact, l.dimension)
      AND (retyped IS NULL OR retyped && CASE relation WHEN l.fact THEN scd_internal.filled_columns(l) || at
                                                       ELSE d.surrogate_key || ARRAY(SELECT value FROM jsonb_each_text(copy)) END);
END
$$;
COMMENT ON FUNCTION scd_internal.restate_at_commit IS 'has the links to and from a table, or those that use some converted columns, restated at the commit';

-- Not pinned, because restating fires the user's triggers.
CREATE FUNCTION scd_internal.restate_link() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM scd_internal.restate_linked(NEW.dimension, NEW.fact, checks_keys => TG_NARGS::boolean)
    FROM scd_internal.links l, scd_internal.dimensions d
    WHERE l.fact OPERATOR(pg_catalog.=) NEW.fact AND l.dimension OPERATOR(pg_catalog.=) NEW.dimension
      AND d.dimension OPERATOR(pg_catalog.=) NEW.dimension AND d.format OPERATOR(pg_catalog.=) scd_internal.stored_format() LIMIT 1;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.restate_link IS 'restates a link whose row was updated to itself';

CREATE CONSTRAINT TRIGGER scd_restate_link AFTER UPDATE OF restate ON scd_links DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (OLD.* OPERATOR(pg_catalog.*=) NEW.*) EXECUTE FUNCTION scd_internal.restate_link();
CREATE CONSTRAINT TRIGGER scd_check_keys AFTER UPDATE OF business_key ON scd_links DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (OLD.* OPERATOR(pg_catalog.*=) NEW.*) EXECUTE FUNCTION scd_internal.restate_link('checks_keys');
