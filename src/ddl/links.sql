-- Keeping links in step with DDL. Renames and drops are followed as definer, since a dimension may be another role's.

CREATE FUNCTION scd_internal.rename_in_links() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE scd_internal.fact_sources SET columns = array_replace(columns, former, present)
    FROM scd_internal.renamed_columns() WHERE fact = relation AND former = ANY (columns);
    UPDATE scd_internal.links
    SET key_column = CASE key_column WHEN former THEN present ELSE key_column END,
        at = CASE at WHEN former THEN present ELSE at END,
        business_key = array_replace(business_key, former, present),
        copy = (SELECT jsonb_object_agg(CASE key WHEN former THEN present ELSE key END, value) FROM jsonb_each(copy))
    FROM scd_internal.renamed_columns()
    WHERE fact = relation AND (former = ANY (business_key || at || key_column) OR copy ? former);
    UPDATE scd_internal.links
    SET copy = (SELECT jsonb_object_agg(key, CASE value WHEN former THEN present ELSE value END) FROM jsonb_each_text(copy))
    FROM scd_internal.renamed_columns()
    WHERE dimension = relation AND former IN (SELECT value FROM jsonb_each_text(copy));
END
$$;
COMMENT ON FUNCTION scd_internal.rename_in_links IS 'follows renamed columns of fact tables, and copied ones of dimensions';

-- It commits once before scd can follow it.
CREATE FUNCTION scd_internal.refuse_concurrent_detach(parent regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('0A000', format('cannot detach a partition of %s concurrently, because %s is linked to it', dimension, fact),
                             hint => 'Leave out CONCURRENTLY.')
    FROM scd_internal.links WHERE dimension = pg_partition_root(parent) AND restate = 'always'
$$;
COMMENT ON FUNCTION scd_internal.refuse_concurrent_detach IS 'raises if facts would outlast their versions for a commit';

-- pg_restore --clean drops a dimension without CASCADE and before its facts, but first the triggers of its side tables.
CREATE FUNCTION scd_internal.require_no_links_left(restores_dump boolean) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH dropped AS (SELECT objid, object_identity FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table')
    SELECT scd_internal.fail('2BP01', format('cannot drop table %s because other objects depend on it', object_identity),
                             string_agg(format('Column "%s" of %s is linked to it.', key_column, fact), E'\n' ORDER BY fact::text, key_column),
                             'Use DROP ... CASCADE to drop the links too. The facts stay.')
    FROM scd_internal.links JOIN dropped ON objid = dimension
    WHERE fact NOT IN (SELECT objid FROM dropped)
      AND (NOT restores_dump OR dimension IN (SELECT dimension FROM scd_internal.dimensions WHERE scd_internal.is_private(log_table)))
    GROUP BY object_identity
$$;
COMMENT ON FUNCTION scd_internal.require_no_links_left IS 'refuses to drop a dimension that facts stay linked to, as a foreign key would';

CREATE FUNCTION scd_internal.drop_from_links() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    needed record;
BEGIN
    DELETE FROM scd_internal.fact_sources USING pg_event_trigger_dropped_objects() WHERE object_type = 'table' AND objid = fact;
    DELETE FROM scd_internal.fact_digests USING pg_event_trigger_dropped_objects() WHERE object_type = 'table' AND objid = fact;
    DELETE FROM scd_internal.links l USING pg_event_trigger_dropped_objects() o
    WHERE o.classid = 'pg_class'::regclass
      AND (o.objsubid = 0 AND o.objid IN (l.fact, l.dimension)
           OR o.objsubid > 0 AND o.objid = l.fact AND o.address_names[3] = l.key_column);

    SELECT o.objid::regclass AS fact, l.key_column, o.address_names[3] AS name INTO needed
    FROM scd_internal.links l JOIN pg_event_trigger_dropped_objects() o ON o.objid IN (l.fact, l.dimension)
    WHERE o.classid = 'pg_class'::regclass AND o.objsubid > 0
      AND CASE WHEN o.objid = l.fact THEN o.address_names[3] = ANY (l.business_key || l.at) OR l.copy ? o.address_names[3]
               ELSE o.address_names[3] IN (SELECT value FROM jsonb_each_text(l.copy)) END;
    IF FOUND THEN
        RAISE EXCEPTION 'cannot drop column "%" of %, because the link of column "%" needs it',
                needed.name, needed.fact, needed.key_column
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Call scd_unlink first.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.drop_from_links IS 'removes the links of dropped tables, and guards their columns';
