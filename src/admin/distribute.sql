-- Handing a dimension to Citus.
--
-- The coordinator keeps the catalog row and its own side tables, for the log, the checkpoints and the rows that it
-- sets aside. Each shard gets a share of six more, which are co-located with the dimension.

CREATE FUNCTION scd_internal.require_distributable(d scd_internal.dimensions, is_reference boolean) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('0A000', format('dimension %s cannot be distributed with %s', d.dimension, obstacle), hint => mend) FROM (
        SELECT 'partitions', 'Copy its rows into a plain table.' FROM pg_class WHERE oid = d.dimension AND relkind = 'p'
        UNION ALL SELECT 'a tracked table', 'Call scd_untrack.' WHERE d.live_table IS NOT NULL
        UNION ALL SELECT 'versions from plain DML', 'Call scd_disable_triggers.' WHERE d.triggers
        UNION ALL SELECT 'the views of scd_create_views', 'Call scd_drop_views.' FROM scd_internal.readers(d)
        UNION ALL SELECT 'a limit on its versions', 'Copy its rows to a new dimension.' WHERE num_nonnulls(d.keep_versions, d.versions_from, d.pruned_before) > 0
        UNION ALL SELECT 'a link of its own', 'Call scd_unlink.' FROM scd_internal.links WHERE fact = d.dimension
        UNION ALL
        SELECT format('a default for column "%s" that its %s', name, CASE WHEN is_drawn THEN 'shards cannot draw' ELSE 'replicas would differ in' END),
               'Drop the default, and load the value or make it a derived column.'
        FROM scd_internal.columns(d.dimension) c LEFT JOIN pg_attrdef ON (adrelid, adnum) = (d.dimension, number),
             LATERAL (SELECT is_identity OR pg_get_expr(adbin, adrelid) ~ 'nextval[(]') drawn(is_drawn)
        WHERE name <> ALL (array_remove(d.business_key || d.type0 || d.type1 || d.type1_all || d.type2 || ARRAY[d.valid_from, d.valid_to, d.is_current], NULL))
          AND name NOT IN (SELECT n.name FROM scd_internal.numbered_columns(d) n JOIN pg_sequence ON seqrelid = sequence WHERE seqincrement > 0)
          AND (is_drawn OR is_reference AND (adbin::text ~ 'SQLVALUEFUNCTION' OR EXISTS (
               SELECT FROM regexp_matches(adbin::text, 'funcid ([0-9]+)', 'g') m JOIN pg_proc p ON p.oid = m[1]::oid WHERE provolatile <> 'i')))
    ) obstacles(obstacle, mend)
$$;
COMMENT ON FUNCTION scd_internal.require_distributable IS 'refuses what would not work on shards, or would let replicas differ';

-- Row security without a policy keeps later grants from showing the audit.
CREATE FUNCTION scd_internal.create_shard_tables(d scd_internal.dimensions, column_name text) RETURNS regclass[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor text := 'anchor ' || coalesce((SELECT definition FROM scd_internal.columns(d.dimension) WHERE name = column_name), 'integer');
    namespace regnamespace := scd_internal.side_namespace(d);
    side record;
    created text;
    tables regclass[];
BEGIN
    FOR side IN
        SELECT 'calls' AS kind, format('n bigint, message text, %s, PRIMARY KEY (n, anchor)', anchor) AS shape, 0 AS place
        UNION ALL
        SELECT kind, format('LIKE %s INCLUDING DEFAULTS INCLUDING STORAGE, %s PRIMARY KEY (%s%s)', relation, more, scd_internal.quoted(primary_key), last),
               array_position(scd_internal.side_tables(d), relation)
        FROM scd_internal.side_table_kinds(d) LEFT JOIN (SELECT anchor || ',', ', anchor') anchored(more, last) ON kind NOT IN ('marks', 'members')
        ORDER BY 3
    LOOP
        created := format('%s.%I', namespace, scd_internal.free_name(d.dimension, 'shard_' || side.kind, instead_in => namespace));
        EXECUTE format('CREATE TABLE %1$s (%2$s) USING heap; ALTER TABLE %1$s OWNER TO %3$s, ENABLE ROW LEVEL SECURITY; COMMENT ON TABLE %1$s IS %4$L', created,
                       side.shape, (SELECT relowner::regrole FROM pg_class WHERE oid = d.dimension), format('kept by scd for a dimension: the %s of its shards', side.kind));
        PERFORM scd_internal.make_private(created::regclass);
        tables := tables || created::regclass;
    END LOOP;
    EXECUTE format('ALTER TABLE %s ALTER message SET STORAGE EXTERNAL', tables[1]);
    RETURN tables;
END
$$;
COMMENT ON FUNCTION scd_internal.create_shard_tables IS 'creates the table of calls, and the side tables for the shards in the order of side_tables';

CREATE FUNCTION scd_internal.hand_to_citus(d scd_internal.dimensions, column_name text, shards integer, colocated text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    relation regclass;
BEGIN
    FOREACH relation IN ARRAY d.dimension || d.shard_tables LOOP
        IF column_name IS NULL THEN
            PERFORM create_reference_table(relation);
        ELSIF relation = d.dimension THEN
            PERFORM create_distributed_table(relation, column_name, shard_count => shards, colocate_with => coalesce(colocated, 'default'));
        ELSE
            PERFORM create_distributed_table(relation, coalesce(scd_internal.column_named(relation, 'anchor'), 'key_' || array_position(d.business_key, column_name)),
                                             colocate_with => d.dimension::text);
        END IF;
        -- Or an erasure would miss the copy that Citus leaves behind.
        PERFORM truncate_local_data_after_distributing_table(relation);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.hand_to_citus IS 'distributes a dimension and its tables for shards alike';

CREATE FUNCTION scd_internal.attach_shard_triggers(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET citus.enable_unsafe_triggers = on AS $$
    SELECT scd_internal.execute(format('CREATE TRIGGER scd_serve BEFORE UPDATE ON %s FOR EACH ROW EXECUTE FUNCTION scd_internal.serve_call()', d.shard_tables[1])
                                || ARRAY(SELECT definition FROM scd_internal.expected_triggers(d)))
$$;
COMMENT ON FUNCTION scd_internal.attach_shard_triggers IS 'lets the shards serve calls, and refuse plain DML';

CREATE FUNCTION scd_internal.require_routable(d scd_internal.dimensions, column_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    redefined bigint;
BEGIN
    EXECUTE format($sql$SELECT max(revision) FROM %s WHERE revision > $1 AND NOT details #> '{arguments,former_locator}' @> $2$sql$, d.log_table)
        INTO redefined USING d.audit_from, to_jsonb(scd_internal.slots(d, ARRAY[column_name]));
    PERFORM scd_internal.fail('0A000', format('the audit of %s cannot be distributed', d.dimension),
                              format('Up to revision %s, column "%s" was no part of the key.', redefined, column_name),
                              'Give up the revisions until then with scd_prune.') WHERE redefined IS NOT NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.require_routable IS 'raises 0A000 if lines of the audit lack the distribution column';

-- The shards may differ from those of the dump, so all that they held goes back to the coordinator.
CREATE FUNCTION scd_internal.gather_restored(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.fail('55000', format('a side table of the shards of %s is missing, or has another owner', d.dimension), hint => 'Restore it from the dump.')
    WHERE cardinality(scd_internal.verified_shard_tables(d)) <> 7;
    PERFORM scd_internal.gather_shards(d, 'true');
    EXECUTE format('INSERT INTO %s TABLE %s; INSERT INTO %s TABLE %s', d.marks_table, d.shard_tables[2], d.members_table, d.shard_tables[7]);
    EXECUTE format('INSERT INTO %1$s SELECT revision, (SELECT coalesce(max(ordinal), 0) FROM %1$s WHERE revision = shards.revision) '
                   '+ row_number() OVER (PARTITION BY revision ORDER BY ordinal), reason, data, business_key FROM %2$s shards', d.rejects_table, d.shard_tables[6]);
END
$$;
COMMENT ON FUNCTION scd_internal.gather_restored IS 'copies the side tables of the shards, which a dump has made local, into those of the coordinator';

CREATE FUNCTION scd_internal.distribute(dimension regclass, distribution_column text, shard_count integer, colocate_with text, partner regclass)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO' AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.locked(dimension, readers_too => true);
    column_name text := CASE WHEN distribution_column IS NOT NULL THEN scd_internal.required_column(dimension, distribution_column) END;
    is_new boolean := d.shard_tables IS NULL;
    former regclass[] := scd_internal.verified_shard_tables(d);
BEGIN
    PERFORM scd_internal.require_read_committed('distributing a dimension');
    PERFORM scd_internal.refuse_sharded(dimension, 'scd_distribute') WHERE scd_internal.has_foreign_partitions(dimension);
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE EXCEPTION 'scd_distribute needs Citus' USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run CREATE EXTENSION citus.';
    ELSIF column_name <> ALL (d.business_key) THEN
        RAISE EXCEPTION 'column "%" is not in the business key of %', column_name, dimension USING ERRCODE = 'invalid_parameter_value',
            DETAIL = 'All versions of a key must lie in one shard.', HINT = format('Name one of %s.', scd_internal.quoted(d.business_key));
    ELSIF column_name IS NULL AND num_nonnulls(shard_count, colocate_with) > 0 THEN
        RAISE EXCEPTION 'a reference table takes neither shard_count nor colocate_with'
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Give a distribution_column, or leave them out.';
    ELSIF (scd_internal.citus_table(dimension)).bounds IS NOT NULL THEN
        RAISE EXCEPTION 'dimension % is distributed already', dimension USING ERRCODE = 'duplicate_object';
    END IF;
    PERFORM scd_internal.require_distributable(d, column_name IS NULL);
    PERFORM scd_internal.fail('0A000', format('dimension %s cannot be distributed while %s refers to it', dimension, fact),
                              hint => 'Drop the link or foreign key, distribute both tables, and add it again.')
    FROM (SELECT fact FROM scd_internal.links l WHERE l.dimension = d.dimension AND is_new
          UNION SELECT conrelid FROM pg_constraint WHERE confrelid = d.dimension) referrers;
    PERFORM scd_internal.fail('55000', format('the audit of %s is paused', dimension), hint => 'Enable its triggers, or repeat scd_register.')
    WHERE d.audit_paused_at IS NOT NULL;

    PERFORM scd_internal.require_routable(d, column_name);
    IF is_new THEN
        PERFORM scd_internal.verify_audit(dimension), scd_internal.unpack_changes(d), scd_internal.unpack_marks(d);
    ELSE
        PERFORM scd_internal.gather_restored(d);
    END IF;
    PERFORM scd_internal.make_guards_portable(dimension);
    -- Until the triggers are back, the event triggers must not take their loss for a fault.
    UPDATE scd_internal.dimensions stored SET shard_tables = NULL, shard_bounds = NULL, audit = false, audit_from = NULL WHERE stored.dimension = d.dimension;
    PERFORM scd_internal.drop_side_tables(former);
    d.shard_tables := scd_internal.create_shard_tables(d, column_name);
    UPDATE scd_internal.dimensions stored SET shard_tables = d.shard_tables WHERE stored.dimension = d.dimension;
    PERFORM scd_internal.detach_triggers(dimension);
    PERFORM scd_internal.execute(ARRAY(
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %2$I, ADD CONSTRAINT %2$I %3$s (%4$s)', dimension, conname,
                      CASE contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, scd_internal.quoted(d.surrogate_key || d.business_key))
        FROM pg_constraint WHERE conrelid = dimension AND contype IN ('p', 'u') AND column_name IS NOT NULL
                             AND conkey = scd_internal.column_numbers(dimension, ARRAY[d.surrogate_key])));
    PERFORM scd_internal.hand_to_citus(d, column_name, shard_count, coalesce(partner::text, colocate_with));
    PERFORM scd_internal.attach_shard_triggers(d);
    UPDATE scd_internal.dimensions stored SET audit = d.audit, audit_from = d.audit_from WHERE stored.dimension = d.dimension;
    EXECUTE format('INSERT INTO %1$s TABLE %2$s; DELETE FROM %2$s; INSERT INTO %3$s TABLE %4$s; DELETE FROM %4$s',
                   d.shard_tables[2], d.marks_table, d.shard_tables[7], d.members_table);
    PERFORM scd_internal.fill_new_shards(dimension, (scd_internal.citus_table(dimension)).bounds);
END
$$;
COMMENT ON FUNCTION scd_internal.distribute IS 'scd_distribute, once colocate_with has been looked up';

CREATE FUNCTION scd_distribute(dimension regclass, distribution_column text = NULL, shard_count integer = NULL, colocate_with text = NULL)
RETURNS void
LANGUAGE sql AS $$
    SELECT scd_internal.distribute(dimension, distribution_column, shard_count, colocate_with, pg_catalog.to_regclass(colocate_with))
$$;
COMMENT ON FUNCTION scd_distribute IS 'hands a dimension to Citus: distributed by a column of its business key, or with NULL as a reference table';
