-- Bringing the catalog row of a dimension in line with its columns and partitions.
--
-- Each step compares the two, and writes only what differs.

CREATE FUNCTION scd_internal.follow_columns(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.with_lists(scd_internal.registered(relation));
    present text[] := ARRAY(SELECT name FROM scd_internal.columns(relation));
BEGIN
    d.audit_columns :=
        ARRAY(SELECT CASE WHEN name = ANY (present) THEN name END FROM unnest(d.audit_columns) name)
        || ARRAY(SELECT name FROM unnest(present) name WHERE array_position(d.audit_columns, name) IS NULL);
    -- Only a former history can lose such a column.
    d.live_masked := ARRAY(SELECT name FROM unnest(d.live_masked) name WHERE name = ANY (present) OR d.live_table IS NOT NULL);
    UPDATE scd_internal.dimensions
    SET (type0, type1, type1_all, type2, audit_columns, live_masked) = (d.type0, d.type1, d.type1_all, d.type2, d.audit_columns, d.live_masked)
    WHERE dimension = relation AND (type0, type1, type2, audit_columns, live_masked) <> (d.type0, d.type1, d.type2, d.audit_columns, d.live_masked);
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
    PERFORM scd_internal.log_alteration(relation, 'its partitions changed unseen', '{"incomplete": true}'),
            scd_internal.restate_at_commit(relation) WHERE NOT is_seen;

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
