-- Calling the engine on each shard of a distributed dimension.
--
-- The table of calls is co-located with the dimension, and has one row with n = 0 for each shard. Its anchor
-- is a value that hashes into the shard. To write, the coordinator updates those rows, and their trigger serves
-- the request. So Citus runs the shards in parallel, reaches each replica of a reference table, commits in two
-- phases, and keeps moves and splits out meanwhile. The other rows carry the entries of a load to its shards.
--
-- Citus writes constants in the session's date style and reads them in the worker's, so whatever sends it one sets ISO.

CREATE FUNCTION scd_internal.shard_settings() RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT jsonb_object_agg(name, current_setting(name))
        FROM unnest('{timezone,datestyle,intervalstyle,search_path,lc_monetary,lc_numeric,lc_time,bytea_output,scd.actor,scd.shortcuts}'::text[]) name);
COMMENT ON FUNCTION scd_internal.shard_settings IS 'the settings by which a shard must read values and names as this session does';

CREATE FUNCTION scd_internal.as_shard(d scd_internal.dimensions, anchor anyelement, request jsonb, settings jsonb, statement text)
RETURNS SETOF jsonb
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_as_shard';
COMMENT ON FUNCTION scd_internal.as_shard IS 'runs a statement with a shard taken for a dimension, and gives its rows';

CREATE FUNCTION scd_internal.shard_of(relation regclass, anchor anyelement) RETURNS regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Citus leaves out the schema public.
    name text[] := parse_ident(shard_name(relation, get_shard_id_for_distribution_column(relation, anchor)));
BEGIN
    RETURN format('%I.%I', coalesce(name[cardinality(name) - 1], 'public'), name[cardinality(name)]);
END
$$;
COMMENT ON FUNCTION scd_internal.shard_of IS 'on a worker, the shard of a table that holds a value';

-- Citus would hide the shards from the engine's queries of pg_class, where the coordinator holds some itself.
CREATE FUNCTION scd_internal.serve(request jsonb, anchor anyelement) RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error SET jit = off
SET citus.show_shards_for_app_name_prefixes = '*' SET citus.override_table_visibility = off AS $$
DECLARE
    d scd_internal.dimensions := jsonb_populate_record(NULL::scd_internal.dimensions, request -> 'entry');
    tables regclass[] := ARRAY(SELECT scd_internal.shard_of(relation, anchor) FROM unnest(d.shard_tables[2:]) relation);
    place integer := CASE cardinality(d.shard_bounds) WHEN 1 THEN 0 ELSE width_bucket(worker_hash(anchor), d.shard_bounds) - 1 END;
BEGIN
    IF (request ->> 'only')::integer NOT IN (-1, place) THEN
        RETURN;
    END IF;
    SELECT scd_internal.shard_of(d.dimension, anchor), tables[1], tables[2], tables[3], tables[4], tables[5], tables[6], NULL
    INTO d.dimension, d.marks_table, d.state_table, d.log_table, d.changes_table, d.rejects_table, d.members_table, d.shard_tables;
    RETURN QUERY SELECT * FROM scd_internal.as_shard(
        d, anchor, request || jsonb_build_object('place', place, 'places', cardinality(d.shard_bounds)),
        request -> 'settings', format(request ->> 'statement', d.dimension));
    IF NOT request ? 'reads' THEN
        RETURN QUERY EXECUTE format($sql$SELECT to_jsonb(log) - 'details' - 'anchor' || jsonb_build_object('arguments', details -> 'arguments')
                                         FROM %s log WHERE revision = $1$sql$, d.log_table) USING (request ->> 'revision')::bigint;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.serve IS 'on a worker, answers a request for the shard of an anchor; a write adds its row of the log';

CREATE FUNCTION scd_internal.serve_call() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.message := to_jsonb(ARRAY(SELECT * FROM scd_internal.serve(NEW.message::jsonb, NEW.anchor)));
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION scd_internal.serve_call IS 'replaces a request by its answers';

CREATE FUNCTION scd_internal.refuse_plain_dml() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'plain % does not work on a distributed dimension', TG_OP
        USING ERRCODE = 'feature_not_supported', HINT = 'Change it with scd_merge, scd_correct or scd_forget.';
END
$$;
COMMENT ON FUNCTION scd_internal.refuse_plain_dml IS 'keeps all writes but those of scd off a distributed dimension';

CREATE FUNCTION scd_internal.distributed(relation regclass) RETURNS scd_internal.dimensions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
BEGIN
    PERFORM scd_internal.refuse_sharded(relation, 'work on the shards') WHERE d.shard_tables IS NULL;
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND pg_has_role(relowner, 'USAGE')) THEN
        RAISE EXCEPTION 'only its owner can change distributed dimension %, or read its changes', relation
            USING ERRCODE = 'feature_not_supported', HINT = 'Grant the owning role to this one.';
    ELSIF cardinality(d.shard_tables) <> 7 OR EXISTS (
        SELECT FROM unnest(d.shard_tables) side WHERE (scd_internal.citus_table(side)).colocation = (scd_internal.citus_table(relation)).colocation IS NOT TRUE)
    THEN
        RAISE EXCEPTION 'dimension % and its side tables are no longer distributed alike', relation
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'After restoring a dump, repeat scd_distribute.';
    END IF;
    RETURN d;
END
$$;
COMMENT ON FUNCTION scd_internal.distributed IS 'the catalog row of a distributed dimension, if the caller may call its shards';

-- A shard that was made after a column was added does not know what that gave the rows.
CREATE FUNCTION scd_internal.shard_request(d scd_internal.dimensions, statement text, settings jsonb, revision bigint) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET intervalstyle = iso_8601 SET datestyle = 'ISO' SET extra_float_digits = 1 AS $$
    SELECT jsonb_build_object('statement', statement, 'settings', settings, 'revision', revision,
        'now', (extract(epoch FROM clock_timestamp() - '2000-01-01Z') * 1000000)::bigint,
        'entry', to_jsonb(d) - '{marks_table,state_table,log_table,changes_table,rejects_table,members_table}'::text[])
        || coalesce(jsonb_object_agg('missing ' || attname, array_to_string(attmissingval, '')), '{}')
    FROM pg_attribute WHERE attrelid = d.dimension AND atthasmissing AND NOT atthasdef
$$;
COMMENT ON FUNCTION scd_internal.shard_request IS 'all that a shard needs to run a statement';

CREATE FUNCTION scd_internal.require_same_shards(d scd_internal.dimensions, anchors bigint) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('40001', format('a shard of dimension %s was split', d.dimension),
                             hint => 'The next load takes that up, and so does scd_maintain. Then try again.')
    FROM scd_internal.citus_table(d.dimension) WHERE bounds IS DISTINCT FROM d.shard_bounds;
    SELECT scd_internal.fail('55000', format('%s of the %s shards of %s answered', anchors, cardinality(d.shard_bounds), d.dimension),
                             format('A split is still being committed, or the rows of %s were changed by hand.', d.shard_tables[1]),
                             'Try again, or restore them from a backup.')
    WHERE anchors <> cardinality(d.shard_bounds);
$$;
COMMENT ON FUNCTION scd_internal.require_same_shards IS 'raises unless each shard has an anchor';

CREATE FUNCTION scd_internal.write_shards(relation regclass, statement text, settings jsonb, revision bigint = 0, place integer = -1, more jsonb = '{}')
RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.distributed(relation);
    -- The workers' own sequences can give a number twice.
    sequences jsonb := (SELECT coalesce(jsonb_object_agg(CASE name WHEN d.surrogate_key THEN 'surrogate' ELSE 'entity' END, sequence), '{}')
                        FROM scd_internal.numbered_columns(d) WHERE sequence IS NOT NULL AND revision > 0);
    numbers jsonb := (SELECT coalesce(jsonb_object_agg(key, nextval(value)), '{}') FROM jsonb_each_text(sequences));
    answers jsonb := '[]';
    answer jsonb;
    heard integer := 0;
BEGIN
    FOR answer IN EXECUTE format('UPDATE %s SET message = $1 WHERE n = 0 RETURNING message', d.shard_tables[1])
        USING (scd_internal.shard_request(d, statement, settings, revision) || numbers || more || jsonb_build_object('only', place))::text
    LOOP
        answers := answers || answer;
        heard := heard + 1;
    END LOOP;
    PERFORM scd_internal.require_same_shards(d, heard);
    PERFORM setval(value, used) FROM jsonb_each_text(sequences),
         LATERAL (SELECT max((a ->> key)::bigint) FROM jsonb_array_elements(answers) a) shards(used)
    WHERE used > (numbers ->> key)::bigint AND used <> 0;
    RETURN QUERY SELECT jsonb_array_elements(answers);
END
$$;
COMMENT ON FUNCTION scd_internal.write_shards IS 'has the shard at one place, or each, run a statement as a revision, and gives the answers';

CREATE FUNCTION scd_internal.read_shards(relation regclass, statement text, settings jsonb, revision bigint, place integer = -1)
RETURNS TABLE (anchor text, answer jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.distributed(relation);
    anchors bigint;
BEGIN
    -- The coordinator shows that a split was taken up before the workers do.
    EXECUTE format('SELECT count(*) FROM %s WHERE n = 0', d.shard_tables[1]) INTO anchors;
    PERFORM scd_internal.require_same_shards(d, anchors);
    settings := settings || jsonb_build_object('datestyle', 'ISO,' || split_part(settings ->> 'datestyle', ',', 2), 'extra_float_digits', '1');
    RETURN QUERY EXECUTE format('SELECT anchor::text COLLATE "default", scd_internal.serve($1, anchor) FROM %s WHERE n = 0', d.shard_tables[1])
        USING scd_internal.shard_request(d, statement, settings, revision) || jsonb_build_object('reads', true, 'only', place);
    PERFORM scd_internal.require_same_shards(d, anchors);
END
$$;
COMMENT ON FUNCTION scd_internal.read_shards IS 'the rows of a query on each shard, which reads up to a revision';

CREATE FUNCTION scd_internal.is_colocated(relation regclass, source regclass, source_column text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT (ours.colocation = theirs.colocation AND theirs.column_name = source_column) IS TRUE
    FROM scd_internal.citus_table(relation) ours, scd_internal.citus_table(source) theirs
$$;
COMMENT ON FUNCTION scd_internal.is_colocated IS 'whether a table is distributed by this column, so that each row lies beside the dimension''s rows with its value';
