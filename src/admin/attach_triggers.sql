-- Putting the triggers of scd on tables, and taking them off.

CREATE FUNCTION scd_internal.attach_triggers(d scd_internal.dimensions, only_on regclass[] = NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    member record;
BEGIN
    -- The dimension goes first and alone, because its row triggers reach the partitions.
    IF only_on IS NULL THEN
        PERFORM scd_internal.attach_triggers(d, ARRAY[d.dimension]);
    END IF;
    FOR member IN
        SELECT relation, array_agg(name) AS triggers, array_agg(t.definition) FILTER (WHERE state = 'missing') AS definitions
        FROM scd_internal.expected_triggers(d) t
        WHERE state <> 'always' AND (only_on IS NULL OR relation = ANY (only_on))
        GROUP BY relation
    LOOP
        PERFORM scd_internal.execute(array_agg(format('DROP TRIGGER %I ON %s', tgname, member.relation)))
        FROM scd_internal.present_triggers(member.relation) WHERE tgname NOT IN (SELECT name FROM scd_internal.trigger_kinds());
        PERFORM scd_internal.execute(member.definitions);
        PERFORM scd_internal.enable_always(member.relation, member.triggers);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.attach_triggers IS 'creates and enables the triggers that a dimension, or some of its partitions, should have';

CREATE FUNCTION scd_internal.detach_triggers(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.execute(array_agg(format('DROP TRIGGER %I ON %s', tgname, member)))
    FROM scd_internal.partition_tree(relation), scd_internal.present_triggers(member) WHERE tgparentid = 0
$$;
COMMENT ON FUNCTION scd_internal.detach_triggers IS 'drops the triggers of scd from a table and its partitions';
