-- Following DDL on a dimension or its partitions, with the rights of whoever ran it.
--
-- Each step compares the catalog row with the table and writes only what differs. So a step may
-- run again from within its own DDL, and does nothing during a restore, which brings the catalog
-- back after the tables and before their constraints and triggers. Looking takes no table locks,
-- or parallel restore workers would deadlock.

CREATE FUNCTION scd_internal.follow_rename(relation regclass, number integer, former text) RETURNS void
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    UPDATE scd_internal.dimensions
    SET business_key = array_replace(business_key, former, name),
        type0 = array_replace(type0, former, name),
        type1_all = array_replace(type1_all, former, name),
        derived = scd_internal.renamed_in_derived(derived, former, name),
        type1 = array_replace(type1, former, name),
        type2 = array_replace(type2, former, name),
        audit_columns = array_replace(audit_columns, former, name),
        valid_from = CASE valid_from WHEN former THEN name ELSE valid_from END,
        valid_to = CASE valid_to WHEN former THEN name ELSE valid_to END,
        is_current = CASE is_current WHEN former THEN name ELSE is_current END,
        surrogate_key = CASE surrogate_key WHEN former THEN name ELSE surrogate_key END
    FROM scd_internal.columns(relation) renamed
    WHERE dimension = relation AND renamed.number = follow_rename.number
$$;
COMMENT ON FUNCTION scd_internal.follow_rename IS 'gives a renamed column its new name throughout the catalog row';

CREATE FUNCTION scd_internal.follow_columns(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.with_lists(scd_internal.registered(relation));
    present text[] := ARRAY(SELECT name FROM scd_internal.columns(relation));
BEGIN
    d.audit_columns :=
        ARRAY(SELECT CASE WHEN name = ANY (present) THEN name END FROM unnest(d.audit_columns) name)
        || ARRAY(SELECT name FROM unnest(present) name WHERE array_position(d.audit_columns, name) IS NULL);
    UPDATE scd_internal.dimensions SET (type0, type1, type1_all, type2, audit_columns) = (d.type0, d.type1, d.type1_all, d.type2, d.audit_columns)
    WHERE dimension = relation AND (type0, type1, type2, audit_columns) <> (d.type0, d.type1, d.type2, d.audit_columns);
END
$$;
COMMENT ON FUNCTION scd_internal.follow_columns IS 'enters new columns in the lists, and takes vanished ones out';

-- Of partitions that came or went unseen, some writes may have been recorded and others not.
CREATE FUNCTION scd_internal.follow_partitions(relation regclass, created regclass[], is_seen boolean = true) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    leaves regclass[] := scd_internal.leaf_partitions(relation);
    added regclass[] := ARRAY(SELECT unnest(leaves) EXCEPT SELECT unnest(d.partitions));
    removed regclass[] := ARRAY(SELECT unnest(d.partitions) EXCEPT SELECT unnest(leaves));
BEGIN
    IF added = '{}' AND removed = '{}' THEN
        RETURN;
    END IF;
    -- Relative to the stored list, which a concurrent command on another branch may have changed.
    UPDATE scd_internal.dimensions
    SET partitions = ARRAY(SELECT unnest(partitions || added) EXCEPT SELECT unnest(removed) ORDER BY 1)
    WHERE dimension = relation;
    PERFORM scd_internal.log_alteration(relation, 'its partitions changed unseen', '{"incomplete": true}') WHERE NOT is_seen;

    IF removed <> '{}' THEN
        -- The stored list could name any table, but only a detached one has lost its row triggers.
        PERFORM scd_internal.detach_triggers(top)
        FROM (SELECT DISTINCT coalesce(pg_partition_root(oid), oid) FROM pg_class WHERE oid = ANY (removed)) detached(top)
        WHERE NOT EXISTS (SELECT FROM scd_internal.present_triggers(top) WHERE tgfoid = 'scd_internal.after_row'::regproc);
        PERFORM scd_internal.capture_partitions(relation, removed, false, 'a partition was detached') WHERE is_seen;
    END IF;
    IF added <> '{}' THEN
        PERFORM scd_internal.require_key_partitioning(d);
        PERFORM scd_internal.require_room_for_versions(d);
        PERFORM scd_internal.require_sound_rows(d, attached) FROM unnest(added) attached WHERE attached <> ALL (created);
        PERFORM scd_internal.attach_triggers(d, ARRAY(
            SELECT member FROM unnest(added) leaf, pg_partition_ancestors(leaf) member
            EXCEPT SELECT member FROM unnest(d.partitions) leaf, pg_partition_ancestors(leaf) member
            EXCEPT SELECT relation));
        PERFORM scd_internal.capture_partitions(relation, added, true, 'a partition was attached') WHERE is_seen AND NOT added <@ created;
        PERFORM scd_internal.advance_surrogate(d), scd_internal.require_derived_values(d) WHERE is_seen AND NOT added <@ created;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_partitions IS 'checks and equips new partitions, and releases detached ones';

CREATE FUNCTION scd_internal.follow_table(relation regclass, altered regclass, moved boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    PERFORM scd_internal.require_plain_table(relation);
    PERFORM scd_internal.follow_columns(relation);
    PERFORM scd_internal.follow_partitions(relation, ARRAY(
        SELECT objid::regclass FROM pg_event_trigger_ddl_commands() WHERE command_tag = 'CREATE TABLE'));
    d := scd_internal.registered(relation);
    IF moved THEN
        PERFORM scd_internal.follow_name(d);
    END IF;
    PERFORM scd_internal.review_capture(relation) WHERE NOT scd_internal.awaits_its_audit(d);
    IF altered = relation THEN
        PERFORM scd_internal.follow_readers(d, moved);
    END IF;
    PERFORM scd_internal.follow_owner_and_persistence(d);
END
$$;
COMMENT ON FUNCTION scd_internal.follow_table IS 'brings a dimension up to date with a command on it or on one of its partitions';

CREATE FUNCTION scd_internal.follow_commands() RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ddl record;
    relation regclass;
    conversions text[] := '{}';
BEGIN
    FOR ddl IN SELECT objid, objsubid, command FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass LOOP
        FOR relation IN
            SELECT dimension FROM scd_internal.dimensions
            WHERE dimension = ANY (ARRAY[ddl.objid, pg_partition_root(ddl.objid)::oid]
                                   || ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = ddl.objid)
                                   || ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ddl.objid))
        LOOP
            IF relation = ddl.objid THEN
                PERFORM scd_internal.follow_rename(relation, ddl.objsubid, scd_internal.renamed_from(ddl.command));
                PERFORM scd_internal.rename_in_view(relation, scd_internal.renamed_from(ddl.command), name)
                FROM scd_internal.columns(relation) WHERE ddl.objsubid > 0 AND number = ddl.objsubid;
                conversions := conversions || scd_internal.follow_retype(relation, ddl);
            END IF;
            PERFORM scd_internal.follow_table(relation, ddl.objid,
                moved => relation = ddl.objid AND ddl.objsubid = 0 AND scd_internal.moves_object(ddl.command));
            IF scd_internal.is_converting(relation) THEN
                PERFORM scd_internal.require_converted_copies(relation, ddl);
                conversions := conversions || format('SELECT scd_internal.after_retype(%s)', relation::oid);
            END IF;
        END LOOP;
        conversions := conversions || scd_internal.follow_unregistered(ddl);
    END LOOP;
    RETURN array_remove(conversions, NULL);
END
$$;
COMMENT ON FUNCTION scd_internal.follow_commands IS 'follows the current DDL in each dimension that it touched, and returns the SQL that converts marks';

-- A dump of an older release may hold such an index, and must restore whole.
CREATE FUNCTION scd_internal.follow_indexes() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.require_room_for_versions(d) FROM scd_internal.dimensions d
    WHERE format = scd_internal.stored_format() AND dimension = ANY (ARRAY(
        SELECT coalesce(pg_partition_root(indexed), indexed)
        FROM pg_event_trigger_ddl_commands(), coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = objid), objid) indexed
        WHERE scd_internal.adds_index(command)));
END
$$;
COMMENT ON FUNCTION scd_internal.follow_indexes IS 'refuses a new index on a dimension that a second version of a key would break';
