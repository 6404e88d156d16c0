-- Bringing what an earlier release stored to the current format.
--
-- An update and a restored dump both leave dimensions in their old format, and so does a registration that
-- adopts side tables. Each step looks at what is there, so it can run at any time, and again.

CREATE FUNCTION scd_internal.has_former_shape(side regclass, columns text[]) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM unnest(columns) WITH ORDINALITY c(definition, n)
                   WHERE definition IN ('detail bytea', 'packed bytea', 'scope jsonb') AND scd_internal.has_shape(side, columns[:n - 1]))
$$;
COMMENT ON FUNCTION scd_internal.has_former_shape IS 'whether a table has these columns as an earlier release made them';

CREATE FUNCTION scd_internal.widen_side_table(side regclass, columns text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF scd_internal.has_former_shape(side, columns) THEN
        EXECUTE format('ALTER TABLE %s %s', side, (
            SELECT string_agg(CASE definition WHEN 'scope jsonb' THEN concat(
                       (SELECT format('DROP CONSTRAINT %1$I, ADD CONSTRAINT %1$I PRIMARY KEY (name, scope, at), ', conname)
                        FROM pg_constraint WHERE conrelid = side AND contype = 'p'), 'ADD scope jsonb NOT NULL DEFAULT ''{}''')
                   ELSE 'ADD ' || definition END, ', ' ORDER BY n)
            FROM unnest(columns) WITH ORDINALITY c(definition, n), pg_class WHERE oid = side AND n > relnatts));
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.widen_side_table IS 'gives a side table of an earlier release the columns that it lacks';

-- 1.1 paused the audit with a hash of the tuples, and went on only if that had not changed.
CREATE FUNCTION scd_internal.migrate_pause(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fingerprint text;
BEGIN
    IF scd_internal.can_record(d) AND NOT row_security_active(d.dimension) THEN
        EXECUTE format('SELECT ROW(count(*), sum(hash_record_extended(ROW(tableoid, ctid, xmin), 0)), (SELECT count(*) FROM %s WHERE revision >= 0), $1) FROM %s',
                       d.log_table, d.dimension) INTO fingerprint USING scd_internal.last_revision_drawn(d);
    END IF;
    UPDATE scd_internal.dimensions SET audit_from = (audit_pause ->> 'from')::bigint, audit_from_at = (audit_pause ->> 'at')::timestamptz,
                                       audit_from_reason = audit_pause ->> 'reason'
    WHERE dimension = d.dimension AND audit_pause ->> 'fingerprint' = fingerprint;
    UPDATE scd_internal.dimensions SET audit_pause = NULL WHERE dimension = d.dimension;
    PERFORM scd_internal.pause_capture(d.dimension, 'a trigger of scd was disabled');
END
$$;
COMMENT ON FUNCTION scd_internal.migrate_pause IS 'stores the image for a pause that 1.1 began, if nothing was written since';

-- attach_triggers would also hide that another trigger was dropped or disabled.
CREATE FUNCTION scd_internal.add_turn_trigger(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing text;
BEGIN
    FOR missing IN SELECT definition FROM scd_internal.expected_triggers(d)
                   WHERE relation = d.dimension AND name = '~scd_turn' AND state = 'missing'
    LOOP
        EXECUTE missing;
        -- Alone, it would begin statements that nothing ends.
        EXECUTE format('ALTER TABLE %s %s TRIGGER "~scd_turn"', d.dimension,
                       CASE WHEN EXISTS (SELECT FROM scd_internal.present_triggers(d.dimension) WHERE (tgfoid, tgenabled) = ('scd_internal.end_statement'::regproc, 'D'))
                            THEN 'DISABLE' ELSE 'ENABLE ALWAYS' END);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.add_turn_trigger IS 'gives a dimension of an earlier release the trigger that it lacks';

-- 1.1 put a history's later columns after its own, and only the log says when it last filled one.
CREATE FUNCTION scd_internal.date_later_columns(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    filled_at timestamptz;
BEGIN
    EXECUTE format($sql$SELECT max(changed_at) FROM %s WHERE operation = 'TRACK' AND updated > 0$sql$, d.log_table) INTO filled_at;
    UPDATE scd_internal.dimensions SET live_since = live_since || (
        SELECT coalesce(jsonb_object_agg(name, filled_at), '{}') FROM scd_internal.columns(dimension)
        WHERE name = ANY (live_columns) AND NOT live_since ? name AND number > (scd_internal.column_numbers(dimension, ARRAY[valid_from]))[1])
    WHERE dimension = d.dimension AND filled_at IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.date_later_columns IS 'gives a history of 1.1 its live_since';

CREATE FUNCTION scd_internal.migrate(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    PERFORM scd_internal.require_owner(relation);
    -- Nothing else can write a dimension of an older format, so this lock is enough.
    UPDATE scd_internal.dimensions SET format = greatest(format, scd_internal.stored_format()) WHERE dimension = relation;
    d := scd_internal.registered(relation);
    PERFORM scd_internal.add_turn_trigger(d);
    -- Earlier releases knew their indexes by name.
    PERFORM scd_internal.execute(array_agg(format('COMMENT ON INDEX %s IS %L', oid::regclass, scd_internal.own_index_comment())))
    FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = relation AND relname ~ '_scd_(lookup|open)[0-9]*$';
    PERFORM scd_internal.widen_side_table(side.relation, side.columns) FROM scd_internal.side_table_kinds(d) side
    WHERE side.relation = ANY (scd_internal.verified_side_tables(d));
    IF d.members_table IS NULL THEN
        d.members_table := scd_internal.create_side_table(d, 'members');
        PERFORM scd_internal.make_private(d.members_table), scd_internal.secure_side_table(d.members_table, '{}');
        UPDATE scd_internal.dimensions SET members_table = d.members_table WHERE dimension = relation;
    END IF;
    d := scd_internal.registered(relation);
    PERFORM scd_internal.convert_former_stores(d);
    PERFORM scd_internal.migrate_positions(d);
    PERFORM scd_internal.date_later_columns(d) WHERE d.live_table IS NOT NULL AND d.log_table = ANY (scd_internal.verified_side_tables(d));
    -- The view showed the open versions, and no function took a bare date as it was written.
    PERFORM scd_internal.refill_readers(d, only_hollow => false);
    PERFORM scd_internal.add_reader(d, r.namespace, r.name, wanted)
    FROM scd_internal.readers(d) r, scd_internal.reader_arguments() wanted WHERE r.argument = 'timestamptz'::regtype;
    PERFORM scd_internal.outdate_rejected_keys(d, d.audit_from) WHERE d.audit_from_reason = 'the type of a column was changed';
    -- 1.1 kept the settings among the rejects. The change of format has saved them in the log.
    PERFORM scd_internal.as_owner(d.rejects_table, format('DELETE FROM %s WHERE revision < 0', d.rejects_table))
    WHERE d.rejects_table = ANY (scd_internal.verified_side_tables(d));
    PERFORM scd_internal.migrate_pause(d) WHERE d.audit_pause ? 'fingerprint';
END
$$;
COMMENT ON FUNCTION scd_internal.migrate IS 'brings a dimension to the current format';
