-- Which triggers a dimension and its partitions carry.

-- Triggers fire in name order. "0_" comes before the user's and before foreign key checks, "~" after.
CREATE FUNCTION scd_internal.trigger_kinds()
RETURNS TABLE (name name, timing text, level text, function regproc, only_for_versioning boolean)
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    VALUES ('0_scd_begin'::name, 'BEFORE INSERT OR UPDATE OR DELETE', 'STATEMENT', 'scd_internal.begin_statement'::regproc, false),
           ('~scd_end', 'AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE', 'STATEMENT', 'scd_internal.end_statement', false),
           ('~scd_truncate', 'BEFORE TRUNCATE', 'STATEMENT', 'scd_internal.before_truncate', false),
           ('0_scd_row', 'AFTER INSERT OR UPDATE OR DELETE', 'ROW', 'scd_internal.after_row', false),
           ('~scd_turn', 'BEFORE INSERT OR UPDATE', 'ROW', 'scd_internal.await_turn', false),
           ('~scd_version', 'BEFORE INSERT OR UPDATE OR DELETE', 'ROW', 'scd_internal.version_row', true)
$$;
COMMENT ON FUNCTION scd_internal.trigger_kinds IS 'the triggers that scd puts on dimensions';

CREATE FUNCTION scd_internal.expected_triggers(d scd_internal.dimensions)
RETURNS TABLE (relation regclass, name name, level text, state text, definition text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT member, kind.name, kind.level,
           CASE tgenabled WHEN 'A' THEN 'always' WHEN 'O' THEN 'origin' WHEN 'D' THEN 'disabled' WHEN 'R' THEN 'disabled'
                          ELSE 'missing' END,
           -- Partitions inherit row triggers, but not statement triggers.
           CASE WHEN member = d.dimension OR kind.level = 'STATEMENT' THEN
               format('CREATE TRIGGER %I %s ON %s FOR EACH %s EXECUTE FUNCTION %s()',
                      kind.name, kind.timing, member, kind.level, kind.function) END
    FROM scd_internal.members(d.dimension) member
    CROSS JOIN scd_internal.trigger_kinds() kind
    LEFT JOIN pg_trigger ON (tgrelid, tgname, tgfoid) = (member, kind.name, kind.function)
    WHERE (d.triggers OR NOT kind.only_for_versioning) AND (d.scd_type = 2 OR kind.name <> '~scd_turn') AND d.shard_tables IS NULL
    UNION ALL
    -- Not ALWAYS, or they would refuse the replication that moves a shard. Citus keeps a trigger for TRUNCATE off the shards.
    SELECT d.dimension, name, 'STATEMENT', CASE WHEN tgenabled IN ('O', 'A') THEN 'always' WHEN tgenabled IS NULL THEN 'missing' ELSE 'disabled' END,
           format('CREATE TRIGGER %I BEFORE %s ON %s EXECUTE FUNCTION scd_internal.refuse_plain_dml()', name, events, d.dimension)
    FROM (VALUES ('scd_refuse'::name, 'INSERT OR UPDATE OR DELETE'), ('scd_refuse_truncate', 'TRUNCATE')) refusal(name, events)
    LEFT JOIN pg_trigger ON (tgrelid, tgname, tgfoid) = (d.dimension, name, 'scd_internal.refuse_plain_dml'::regproc) WHERE d.shard_tables IS NOT NULL
$$;
COMMENT ON FUNCTION scd_internal.expected_triggers IS 'the triggers that a dimension and its partitions should have, and the state of each';

CREATE FUNCTION scd_internal.present_triggers(relation regclass) RETURNS SETOF pg_trigger
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM pg_trigger WHERE tgrelid = relation AND tgfoid IN (SELECT function FROM scd_internal.trigger_kinds() UNION ALL SELECT 'scd_internal.refuse_plain_dml')
$$;
COMMENT ON FUNCTION scd_internal.present_triggers IS 'the triggers of scd on one table, under whatever name';
