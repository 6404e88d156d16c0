-- Following DDL on a dimension or its partitions, with the rights of whoever ran it.
--
-- A step may run again from within its own DDL, and does nothing during a restore, which brings the catalog
-- back after the tables and before their constraints and triggers. Looking takes no table locks,
-- or parallel restore workers would deadlock.

CREATE FUNCTION scd_internal.follow_rename(relation regclass, former text, present text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE scd_internal.unregistered SET audit_columns = array_replace(audit_columns, former, present) WHERE dimension = relation;
    UPDATE scd_internal.dimensions
    SET business_key = array_replace(business_key, former, present),
        type0 = array_replace(type0, former, present),
        type1_all = array_replace(type1_all, former, present),
        derived = scd_internal.renamed_in_derived(derived, former, present),
        type1 = array_replace(type1, former, present),
        type2 = array_replace(type2, former, present),
        audit_columns = array_replace(audit_columns, former, present),
        live_since = live_since - former - present || jsonb_strip_nulls(jsonb_build_object(present, live_since -> former)),
        live_until = live_until - former - present || jsonb_strip_nulls(jsonb_build_object(present, live_until -> former)),
        valid_from = CASE valid_from WHEN former THEN present ELSE valid_from END,
        valid_to = CASE valid_to WHEN former THEN present ELSE valid_to END,
        is_current = CASE is_current WHEN former THEN present ELSE is_current END,
        surrogate_key = CASE surrogate_key WHEN former THEN present ELSE surrogate_key END
    WHERE dimension = relation;
    SELECT scd_internal.execute(array_agg(format('ALTER VIEW %s RENAME COLUMN %I TO %I', identity, former, present)))
    FROM scd_internal.dimensions d, scd_internal.readers(d), scd_internal.columns(object) c
    WHERE dimension = relation AND kind = 'VIEW' AND c.name = former;
$$;
COMMENT ON FUNCTION scd_internal.follow_rename IS 'gives a renamed column its new name in the catalog row of a present or former dimension, and in its view';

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
    PERFORM scd_internal.require_distributable(d, column_name IS NULL) FROM scd_internal.citus_table(relation) WHERE bounds IS NOT NULL;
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
    PERFORM scd_internal.follow_rename(c.relation, former, present) FROM scd_internal.renamed_columns() c;
    FOR ddl IN SELECT objid, objsubid, command FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass LOOP
        PERFORM scd_internal.restate_at_commit(ddl.objid, retyped) FROM scd_internal.retyped_columns(ddl.command) retyped WHERE retyped <> '{}';
        FOR relation IN
            SELECT dimension FROM scd_internal.dimensions
            WHERE dimension = ANY (ARRAY[ddl.objid, pg_partition_root(ddl.objid)::oid]
                                   || ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = ddl.objid)
                                   || ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = ddl.objid))
        LOOP
            conversions := conversions || CASE WHEN relation = ddl.objid THEN scd_internal.follow_retype(relation, ddl) END;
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

-- The command comes inside a record, because PL/pgSQL accepts no argument of its type.
CREATE FUNCTION scd_internal.follow_unregistered(ddl record) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := (SELECT scd_internal.as_dimension(u) FROM scd_internal.unregistered u WHERE dimension = ddl.objid);
BEGIN
    IF d.dimension IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM scd_internal.follow_name(d) WHERE ddl.objsubid = 0 AND scd_internal.moves_object(ddl.command);
    PERFORM scd_internal.follow_owner_and_persistence(d);
    PERFORM scd_internal.set_row_security(side, relrowsecurity, relforcerowsecurity)
    FROM pg_class, unnest(scd_internal.verified_side_tables(d)) side WHERE oid = d.dimension;
    RETURN CASE WHEN scd_internal.retyped_columns(ddl.command) && d.business_key AND array_position(d.business_key, NULL) IS NULL
                THEN scd_internal.marks_conversion(d, ddl) END;
END
$$;
COMMENT ON FUNCTION scd_internal.follow_unregistered IS 'follows a command on a former dimension, and returns the SQL that its marks need, if any';

-- As definer, because the owner of a schema need not own the dimensions that use it.
CREATE FUNCTION scd_internal.follow_side_schemas() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE scd_internal.dimensions SET side_schema = nspname
    FROM pg_event_trigger_ddl_commands() JOIN pg_namespace n ON (classid, objid) = (n.tableoid, n.oid)
    JOIN pg_class side ON relnamespace = n.oid
    WHERE side.oid = log_table AND side_schema <> nspname
$$;
COMMENT ON FUNCTION scd_internal.follow_side_schemas IS 'gives side_schema the new name of a renamed schema';

-- A rename changes no catalog row, but does change the names in its copy.
CREATE FUNCTION scd_internal.save_moved_setups() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moved regclass[];
BEGIN
    FOR moved IN
        SELECT CASE classid WHEN 'pg_namespace'::regclass THEN ARRAY(SELECT oid FROM pg_class WHERE relnamespace = objid AND relkind IN ('r', 'p'))
                            ELSE ARRAY[coalesce(pg_partition_root(objid)::oid, objid)] END
        FROM pg_event_trigger_ddl_commands()
        WHERE classid IN ('pg_namespace'::regclass, 'pg_class'::regclass) AND objsubid = 0 AND scd_internal.moves_object(command)
    LOOP
        PERFORM scd_internal.save_setups(moved || scd_internal.claimants(VARIADIC moved)
            || ARRAY(SELECT dimension FROM scd_internal.dimensions WHERE live_table = ANY (moved)
                     UNION ALL SELECT fact FROM scd_internal.fact_rejects WHERE rejects_table = ANY (moved)));
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.save_moved_setups IS 'saves the setups that name a table which the current command moved';
