-- Following drops. Side tables are dropped with the rights of whoever dropped their dimension.
-- The catalog is then changed as definer, since a drop can cascade from another role's schema,
-- type or partition.

-- As TRUNCATE would, this keeps their rows in the audit. The locks are those of the command.
CREATE FUNCTION scd_internal.before_dropping_partitions(named regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    going record;
    leaves regclass[];
BEGIN
    FOR going IN
        SELECT dimension, member, inhparent::regclass AS parent
        FROM unnest(named) member JOIN pg_inherits ON inhrelid = member JOIN scd_internal.dimensions ON dimension = pg_partition_root(member)
        WHERE dimension <> ALL (named) AND format = scd_internal.stored_format() AND NOT EXISTS (
            SELECT FROM pg_class WHERE oid IN (dimension, inhparent, member) AND (relkind = 'f' OR NOT pg_has_role(relowner, 'USAGE')))
    LOOP
        EXECUTE format('LOCK TABLE ONLY %s; LOCK TABLE %s', going.parent, going.member);
        SELECT ARRAY(SELECT relid FROM pg_partition_tree(going.member) WHERE relid = ANY (partitions)) INTO leaves
        FROM scd_internal.registered(going.dimension);
        PERFORM scd_internal.capture_partitions(going.dimension, leaves, false, 'a partition was dropped') WHERE leaves <> '{}';
        UPDATE scd_internal.dimensions SET partitions = ARRAY(SELECT unnest(partitions) EXCEPT SELECT unnest(leaves) ORDER BY 1)
        WHERE dimension = going.dimension;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.before_dropping_partitions IS 'records the rows of the partitions that DROP TABLE is about to take from a dimension';

CREATE FUNCTION scd_internal.drop_abandoned_side_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    FOR d IN
        SELECT * FROM scd_internal.side_table_holders() WHERE dimension = ANY (ARRAY(
            SELECT objid FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table'))
    LOOP
        BEGIN
            PERFORM scd_internal.drop_side_tables(scd_internal.verified_side_tables(d));
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE WARNING 'the side tables of a dropped dimension remain: %', SQLERRM
                USING HINT = format('Their owner can run DROP TABLE %s.', array_to_string(scd_internal.verified_side_tables(d), ', '));
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.drop_abandoned_side_tables IS 'drops the side tables of dropped dimensions';

CREATE FUNCTION scd_internal.unless_among(relation regclass, dropped regclass[]) RETURNS regclass
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN relation <> ALL (dropped) THEN relation END;
COMMENT ON FUNCTION scd_internal.unless_among IS 'a table, or NULL if it is one of these';

CREATE FUNCTION scd_internal.follow_dropped_tables(dropped regclass[]) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claimants regclass[] := scd_internal.claimants(VARIADIC dropped);
    d scd_internal.dimensions;
BEGIN
    DELETE FROM scd_internal.dimensions WHERE dimension = ANY (dropped);
    DELETE FROM scd_internal.unregistered WHERE dimension = ANY (dropped);
    UPDATE scd_internal.unregistered SET (marks_table, state_table, log_table, changes_table, rejects_table, members_table) =
        (scd_internal.unless_among(marks_table, dropped), scd_internal.unless_among(state_table, dropped), scd_internal.unless_among(log_table, dropped),
         scd_internal.unless_among(changes_table, dropped), scd_internal.unless_among(rejects_table, dropped), scd_internal.unless_among(members_table, dropped))
    WHERE dimension = ANY (claimants);
    FOR d IN
        UPDATE scd_internal.dimensions SET (marks_table, state_table, log_table, changes_table, rejects_table, members_table) =
            (scd_internal.unless_among(marks_table, dropped), scd_internal.unless_among(state_table, dropped), scd_internal.unless_among(log_table, dropped),
             scd_internal.unless_among(changes_table, dropped), scd_internal.unless_among(rejects_table, dropped), scd_internal.unless_among(members_table, dropped))
        WHERE dimension = ANY (claimants) RETURNING *
    LOOP
        -- A dropped dimension's side tables go before its catalog row.
        CONTINUE WHEN NOT EXISTS (SELECT FROM pg_class WHERE oid = d.dimension);
        RAISE WARNING 'dimension % has lost a side table, and takes no writes', d.dimension
            USING HINT = 'Roll back to keep what it held, or repeat scd_register to get an empty one.';
        PERFORM scd_internal.stop_capture(d.dimension, 'a side table was dropped') WHERE num_nulls(d.log_table, d.changes_table) > 0;
    END LOOP;
    -- before_dropping_partitions has taken those that it could read off the list. pg_restore --clean drops the triggers first.
    PERFORM scd_internal.fail('2BP01', format('cannot drop %s, a partition of dimension %s, with this command', object_identity, dimension),
                              'Its rows would go without a record, and its marks would stay.',
                              'As the owner of the dimension, first drop the partition with DROP TABLE, or detach it.')
    FROM scd_internal.dimensions JOIN pg_event_trigger_dropped_objects() ON objid = ANY (partitions) AND object_type = 'table'
    WHERE EXISTS (SELECT FROM scd_internal.present_triggers(dimension));
    UPDATE scd_internal.dimensions SET partitions = ARRAY(SELECT unnest(partitions) EXCEPT SELECT unnest(dropped) ORDER BY 1) WHERE partitions && dropped;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_dropped_tables IS 'takes dropped dimensions and side tables out of the catalog, and refuses the loss of a partition';

-- The slot is emptied now, since the same command may add a column of the same name.
CREATE FUNCTION scd_internal.follow_dropped_column(d scd_internal.dimensions, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF scd_internal.column_role(d, name) IS NOT NULL THEN
        RAISE EXCEPTION 'cannot drop % column "%" of dimension %', scd_internal.column_role(d, name), name, d.dimension
            USING ERRCODE = 'dependent_objects_still_exist', HINT = 'Call scd_unregister first.';
    END IF;
    PERFORM scd_internal.fail('2BP01', format('cannot drop column "%s" of dimension %s, because column "%s" is derived from it', name, d.dimension, copy),
                              hint => format('Drop both, or first call scd_alter with derived => %L.', jsonb_build_object(copy, NULL)))
    FROM scd_internal.derived_columns(d.derived) derived(copy) JOIN scd_internal.columns(d.dimension) present(copy) USING (copy) WHERE source = name;
    UPDATE scd_internal.dimensions
    SET type0 = array_remove(type0, name), type1_all = array_remove(type1_all, name), derived = derived - name,
        type1 = array_remove(type1, name), type2 = array_remove(type2, name), audit_columns = array_replace(audit_columns, name, NULL)
    WHERE dimension = d.dimension;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_dropped_column IS 'takes a dropped column out of the lists, or refuses if the dimension needs it';

CREATE FUNCTION scd_internal.follow_drops() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped record;
BEGIN
    PERFORM scd_internal.follow_dropped_tables(array_agg(objid::regclass))
    FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table' AND NOT is_temporary;

    FOR dropped IN
        SELECT objid, address_names[3] AS name FROM pg_event_trigger_dropped_objects()
        WHERE classid = 'pg_class'::regclass AND objsubid > 0 AND NOT is_temporary
    LOOP
        PERFORM scd_internal.follow_dropped_column(d, dropped.name) FROM scd_internal.dimensions d WHERE dimension = dropped.objid;
        UPDATE scd_internal.unregistered SET audit_columns = array_replace(audit_columns, dropped.name, NULL) WHERE dimension = dropped.objid;
        PERFORM scd_internal.follow_type(scd_internal.row_type(dropped.objid));
    END LOOP;

    FOR dropped IN
        SELECT coalesce(pg_partition_root(relation), relation) AS root, array_agg(relation) AS relations
        FROM (SELECT to_regclass(format('%I.%I', address_names[1], address_names[2])) FROM pg_event_trigger_dropped_objects()
              WHERE object_type = 'trigger' AND NOT is_temporary) bearer(relation)
        GROUP BY 1
    LOOP
        PERFORM scd_internal.as_owner(dimension, format('SELECT scd_internal.pause_capture(%s, %L)', dimension::oid, 'a trigger of scd was dropped'))
        FROM scd_internal.dimensions d
        WHERE dimension = dropped.root
          AND EXISTS (SELECT FROM scd_internal.expected_triggers(d) WHERE relation = ANY (dropped.relations) AND state = 'missing');
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_drops IS 'keeps the catalog in step with dropped tables, columns and triggers';
