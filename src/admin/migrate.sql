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

-- 1.1 put a history's later columns after its own. It filled one no later than in the first revision that has its slot.
-- Where the log has a gap, one that had values to give was filled before the first version that holds one ended.
CREATE FUNCTION scd_internal.date_later_columns(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    later text;
    filled timestamptz;
BEGIN
    FOR later IN SELECT name FROM scd_internal.columns(d.dimension) WHERE name = ANY (d.live_columns || d.type2) AND NOT d.live_since ? name
                 AND number > (scd_internal.column_numbers(d.dimension, ARRAY[d.valid_from]))[1]
    LOOP
        EXECUTE format($sql$SELECT max(changed_at) FROM %s WHERE operation = 'TRACK' AND updated > 0 AND revision <= ALL (
                                SELECT coalesce(min(revision), 9223372036854775807) FROM %s WHERE revision > $2 AND relation = 'd' AND columns >= $1)$sql$,
                       d.log_table, d.changes_table) INTO filled USING array_position(d.audit_columns, later), d.audit_from;
        IF (filled > d.audit_from_at) IS NOT TRUE AND d.audit_from IS DISTINCT FROM 0 AND EXISTS (
            SELECT FROM pg_attribute WHERE (attrelid, attname) = (d.live_table, later::name)
              AND (atthasdef OR attidentity <> '' OR EXISTS (SELECT FROM scd_internal.former_columns(d, later))))
        THEN
            EXECUTE format('SELECT least(min(%s), $1, clock_timestamp()) FROM %s WHERE %I IS DISTINCT FROM NULL', scd_internal.period_end(d), d.dimension, later)
                INTO filled USING d.audit_from_at;
        END IF;
        UPDATE scd_internal.dimensions SET live_since = live_since || jsonb_build_object(later, filled) WHERE dimension = d.dimension AND filled IS NOT NULL;
    END LOOP;
    -- A lost column was there when the last version that holds a value of it began.
    FOR later IN SELECT unnest(d.type2) WHERE d.live_table IS NOT NULL EXCEPT SELECT unnest(d.live_columns || d.live_masked) LOOP
        EXECUTE format('SELECT coalesce(max(%s), ''-infinity'') FROM %s WHERE %I IS DISTINCT FROM NULL', scd_internal.period_start(d), d.dimension, later) INTO filled;
        UPDATE scd_internal.dimensions SET live_until = jsonb_build_object(later, filled) || live_until WHERE dimension = d.dimension;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.date_later_columns IS 'gives a history of 1.1 its live_since and live_until';

-- 1.1 told of a rekey only in its changes, which a prune takes away.
CREATE FUNCTION scd_internal.migrate_rekeys(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $body$
    SELECT scd_internal.as_owner(d.dimension, format($sql$
        INSERT INTO %1$s SELECT log.revision, (SELECT max(chunk) + 1 FROM %1$s c WHERE c.revision = log.revision), 'w', %3$s,
                                string_agg(DISTINCT array_to_string('B'::text || origin, E'\t') || E'\n' || array_to_string(goal, E'\t') || E'\n', '')
        FROM %2$s log JOIN %1$s USING (revision), regexp_matches(lines, E'^B\t(.*)\n(A.*)$', 'gn') pair,
             LATERAL (SELECT ARRAY(SELECT split_part(pair[1], E'\t', slot + 1) FROM unnest(%4$L::integer[]) slot),
                             (string_to_array(pair[2], E'\t'))[:%3$s + 1]) move(origin, goal)
        WHERE operation = 'REKEY' AND revision > %5$L AND relation = 'd' AND origin <> goal[2:]
          AND NOT EXISTS (SELECT FROM %1$s c WHERE (c.revision, c.relation) = (log.revision, 'w'))
        GROUP BY log.revision$sql$, d.changes_table, d.log_table, cardinality(d.business_key), scd_internal.slots(d, d.business_key), d.audit_from))
$body$;
COMMENT ON FUNCTION scd_internal.migrate_rekeys IS 'stores the moves of the rekeys of 1.1, for an erasure to follow';

-- Only the log tells how far 1.1 pruned versions. The audit gets each change of that limit, so that a restore moves it.
CREATE FUNCTION scd_internal.migrate_prunes(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'GMT' SET datestyle = 'ISO' AS $$
DECLARE
    entry record;
    revisions bigint[] := '{}';
    limits timestamptz[] := '{}';
    was timestamptz;
    since timestamptz;
BEGIN
    FOR entry IN EXECUTE format($sql$
        SELECT revision, (given ->> 'versions_before')::timestamptz AS before, (given ->> 'revision')::bigint AS target
        FROM %s log, jsonb_extract_path(details, 'arguments') given
        WHERE NOT details ? 'chunks' AND CASE operation
            WHEN 'PRUNE' THEN revision > $1 OR (given ->> 'versions_before')::timestamptz <= $2
            WHEN 'TRUNCATE' THEN EXISTS (SELECT FROM %s WHERE (revision, relation) = (log.revision, 's') AND lines ~ E'(?n)^D\tmarks_before\t')
            ELSE operation = 'RESTORE' END ORDER BY revision$sql$, d.log_table, d.changes_table) USING d.audit_from, scd_internal.marks_before(d)
    LOOP
        was := since;
        since := CASE WHEN entry.before IS NOT NULL THEN greatest(was, entry.before) ELSE limits[width_bucket(entry.target, revisions)] END;
        revisions := revisions || entry.revision;
        limits := array_append(limits, since);
        d.pruned_before := greatest(d.pruned_before, since);
        PERFORM scd_internal.as_owner(d.dimension, format(
            'INSERT INTO %s SELECT %s, coalesce(max(chunk) + 1, 0), ''s'', 5, %L FROM %1$s WHERE revision = %2$s', d.changes_table, entry.revision,
            concat(E'D\tpruned_before\t' || was || E'\t\\N\t\\N\t{}\n', E'I\tpruned_before\t{}\t' || since || E'\n')))
        WHERE entry.revision > d.audit_from AND since IS DISTINCT FROM was;
    END LOOP;
    PERFORM scd_internal.as_owner(d.dimension, format('INSERT INTO %s VALUES (''pruned_before'', %L) ON CONFLICT DO NOTHING', d.state_table, since))
    WHERE since IS NOT NULL;
    UPDATE scd_internal.dimensions SET pruned_before = d.pruned_before, versions_from = CASE WHEN live_table IS NOT NULL THEN d.pruned_before ELSE versions_from END
    WHERE dimension = d.dimension AND d.pruned_before IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.migrate_prunes IS 'refuses the times whose versions 1.1 has pruned';

CREATE FUNCTION scd_internal.migrate(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_former boolean := (SELECT format < scd_internal.stored_format() FROM scd_internal.dimensions WHERE dimension = relation);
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
    PERFORM scd_internal.date_later_columns(d), scd_internal.migrate_rekeys(d)
    WHERE is_former AND ARRAY[d.log_table, d.changes_table] <@ scd_internal.verified_side_tables(d);
    -- The view showed the open versions, and no function took a bare date as it was written.
    PERFORM scd_internal.refill_readers(d, only_hollow => false);
    PERFORM scd_internal.add_reader(d, r.namespace, r.name, wanted)
    FROM scd_internal.readers(d) r, scd_internal.reader_arguments() wanted WHERE r.argument = 'timestamptz'::regtype;
    PERFORM scd_internal.migrate_prunes(d) WHERE d.pruned_before IS NULL AND d.scd_type = 2 AND NOT EXISTS (SELECT FROM scd_internal.damaged_side_tables(d));
    PERFORM scd_internal.keep_fact_checkpoint(name) FROM scd_internal.flows JOIN pg_class ON oid = target
    WHERE target IN (SELECT fact FROM scd_internal.links WHERE dimension = relation) AND pg_has_role(relowner, 'USAGE');
    PERFORM scd_internal.outdate_rejected_keys(d, d.audit_from) WHERE d.audit_from_reason = 'the type of a column was changed';
    -- 1.1 kept the settings among the rejects. The change of format has saved them in the log.
    PERFORM scd_internal.as_owner(d.rejects_table, format('DELETE FROM %s WHERE revision < 0', d.rejects_table))
    WHERE d.rejects_table = ANY (scd_internal.verified_side_tables(d));
    PERFORM scd_internal.migrate_pause(d) WHERE d.audit_pause ? 'fingerprint';
END
$$;
COMMENT ON FUNCTION scd_internal.migrate IS 'brings a dimension to the current format';
