-- All that a coordinator can ask of a shard. Each function gets the shard's table, and the arguments
-- together with the shard's "place" among so many "places". The names and members outlast a release.

CREATE FUNCTION scd_internal.call_by_name(routine text, dimension regclass, arguments jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    SELECT format(CASE prokind WHEN 'p' THEN 'CALL %s($1%s)' ELSE 'SELECT %s($1%s)' END, p.oid::regproc,
                  string_agg(format(', %I => scd_internal.from_json($2 -> %1$L, NULL::%s)', name, type::regtype), '')
                      FILTER (WHERE arguments ? name AND name <> 'dimension'))
    INTO statement
    FROM pg_extension JOIN pg_proc p ON pronamespace = extnamespace AND proname = routine
    JOIN pg_depend ON (classid, objid, refobjid, deptype) = (p.tableoid, p.oid, pg_extension.oid, 'e'),
         unnest(proargnames, proargtypes::oid[]) argument(name, type)
    WHERE extname = 'scd' GROUP BY p.oid;
    EXECUTE statement USING dimension, arguments;
END
$$;
COMMENT ON FUNCTION scd_internal.call_by_name IS 'calls a public routine of scd with those members of an object that are its arguments';

CREATE FUNCTION scd_internal.from_json(value jsonb, INOUT typed anyelement)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT v FROM jsonb_to_record($1) given(v %s)', pg_typeof(typed)) INTO typed USING jsonb_build_object('v', value);
END
$$;
COMMENT ON FUNCTION scd_internal.from_json IS 'a JSON value in the type of the second argument';

CREATE FUNCTION scd_internal.configuration_in(relation regclass, fields jsonb) RETURNS scd_internal.dimensions
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_populate_record(NULL::scd_internal.dimensions, jsonb_object_agg(key, value) || jsonb_build_object('dimension', relation))
    FROM jsonb_each(fields) WHERE key <> 'partitions' AND key !~ '_table$'
$$;
COMMENT ON FUNCTION scd_internal.configuration_in IS 'the configuration of a coordinator, for the table of a shard';

CREATE FUNCTION scd_internal.require_same_shape(differences text) RETURNS void
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55000', 'a shard differs from its coordinator', format('The %s.', differences),
                             'Change columns and constraints on the coordinator and on every shard alike, and then repeat scd_register on the coordinator.')
$$;
COMMENT ON FUNCTION scd_internal.require_same_shape IS 'raises 55000 if there are differences';

-- Of N shards, the one at place P draws the numbers that leave P when divided by N.
CREATE FUNCTION scd_internal.first_number(arguments jsonb, name text) RETURNS bigint
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT next + ((arguments ->> 'place')::bigint - next % places + places) % places
    FROM (SELECT greatest((arguments #>> ARRAY['floors', name])::bigint, 0) + 1, (arguments ->> 'places')::bigint) given(next, places)
$$;
COMMENT ON FUNCTION scd_internal.first_number IS 'the first number of this shard above all that are in use';

CREATE FUNCTION scd_internal.misnumbered(d scd_internal.dimensions, arguments jsonb) RETURNS TABLE (name text, sequence regclass)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT name, sequence FROM scd_internal.numbered_columns(d) JOIN pg_sequence ON seqrelid = sequence
    WHERE (seqincrement, seqstart % seqincrement) <> ((arguments ->> 'places')::bigint, (arguments ->> 'place')::bigint)
$$;
COMMENT ON FUNCTION scd_internal.misnumbered IS 'the sequences that could draw a number of another shard';

CREATE FUNCTION scd_internal.interleave_numbers(d scd_internal.dimensions, arguments jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbered record;
BEGIN
    PERFORM scd_internal.complete_derived(d);
    FOR numbered IN SELECT * FROM scd_internal.numbered_columns(d) WHERE sequence IS NOT NULL LOOP
        EXECUTE format('ALTER SEQUENCE %s INCREMENT %s START %s RESTART', numbered.sequence, (arguments ->> 'places')::integer,
                       scd_internal.first_number(arguments, numbered.name));
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.interleave_numbers IS 'makes the surrogate keys and entity numbers of this shard differ from all others';

CREATE FUNCTION scd_internal.shard_differences(d scd_internal.dimensions, arguments jsonb) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(scd_internal.shape_differences(scd_internal.shape(d), arguments -> 'shape'),
                    scd_internal.missing_checks(d.dimension, arguments -> 'checks'),
                    (SELECT format('sequence of column "%s" does not fit the number and order of the shards', min(name))
                     FROM scd_internal.misnumbered(d, arguments) HAVING count(*) > 0))
$$;
COMMENT ON FUNCTION scd_internal.shard_differences IS 'in words, what keeps a registered shard from serving; NULL if nothing does';

CREATE FUNCTION scd_internal.serve_numbers(relation regclass, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.configuration_in(relation, arguments -> 'configuration');
    -- Either side may still lack the columns that scd adds.
    addable text[] := ARRAY(SELECT format('column "%s"', name)
                            FROM unnest(ARRAY[d.valid_from, d.valid_to, d.is_current, d.surrogate_key] || ARRAY(SELECT jsonb_object_keys(d.derived))) name);
    numbered record;
    used bigint;
BEGIN
    PERFORM scd_internal.require_same_shape(scd_internal.shape_differences(
        scd_internal.column_shapes(relation) - addable, (arguments -> 'shape') - addable));
    PERFORM scd_internal.lock_table(relation, readers_too => NOT scd_internal.is_registered(relation));
    FOR numbered IN SELECT * FROM scd_internal.numbered_columns(d) LOOP
        EXECUTE format('SELECT greatest(max(%I), pg_sequence_last_value($1)) FROM %s', numbered.name, relation) INTO used USING numbered.sequence;
        RETURN NEXT jsonb_build_object(numbered.name, used);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.serve_numbers IS 'checks the columns, and gives the highest surrogate key and entity number in use';

CREATE FUNCTION scd_internal.serve_register(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.requested(scd_internal.configuration_in(relation, arguments -> 'given'));
    statement text;
BEGIN
    PERFORM scd_internal.require_unsharded(relation, 'serving as a shard');
    -- Before the registration numbers the rows that are already there, and in its order of columns.
    IF d.surrogate = 'identity' AND scd_internal.column_named(relation, d.surrogate_key) IS NULL THEN
        FOREACH statement IN ARRAY scd_internal.period_statements(d) LOOP
            EXECUTE statement;
        END LOOP;
        EXECUTE format('ALTER TABLE %s ADD %I bigint GENERATED BY DEFAULT AS IDENTITY (INCREMENT %s START %s)', relation, d.surrogate_key,
                       (arguments ->> 'places')::integer, scd_internal.first_number(arguments, d.surrogate_key));
    END IF;
    PERFORM scd_internal.interleave_numbers(d, arguments);
    PERFORM scd_internal.call_by_name('scd_register', relation, arguments -> 'given');
    RETURN jsonb_build_object('columns', scd_internal.column_definitions(relation), 'guard', (scd_internal.registered(relation)).guard);
END
$$;
COMMENT ON FUNCTION scd_internal.serve_register IS 'registers a shard, and gives its columns and guard';

CREATE FUNCTION scd_internal.serve_align(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_jsonb(scd_internal.next_revision(scd_internal.registered(relation)))
$$;
COMMENT ON FUNCTION scd_internal.serve_align IS 'uses up the revision number that stands for the present state';

CREATE FUNCTION scd_internal.serve_alter(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    wanted scd_internal.dimensions := scd_internal.configuration_in(relation, arguments -> 'configuration');
    -- scd_alter ends a retention by zero, since NULL keeps a setting.
    changes jsonb := (SELECT coalesce(jsonb_object_agg(key, CASE WHEN key LIKE 'keep%' AND value = 'null' THEN '"0"' ELSE value END), '{}')
                      FROM jsonb_each(to_jsonb(wanted))
                      WHERE value <> to_jsonb(d) -> key OR key LIKE 'type%');
BEGIN
    IF changes ? 'derived' THEN
        changes := jsonb_set(changes, '{derived}', (SELECT coalesce(jsonb_object_agg(name, NULL), '{}') FROM jsonb_object_keys(d.derived) name) || wanted.derived);
    END IF;
    IF scd_internal.derived_column(wanted, 'entity') <> coalesce(scd_internal.derived_column(d, 'entity'), '') THEN
        PERFORM scd_internal.interleave_numbers(wanted, arguments);
    END IF;
    PERFORM scd_internal.call_by_name('scd_alter', relation, changes);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.serve_alter IS 'takes over the settings of the coordinator';

CREATE FUNCTION scd_internal.serve_add_columns(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.locked(relation, readers_too => true), scd_internal.add_missing_columns(relation, arguments -> 'columns');
    SELECT scd_internal.serve_alter(relation, arguments);
$$;
COMMENT ON FUNCTION scd_internal.serve_add_columns IS 'adds the columns that a load has added to the coordinator';

CREATE FUNCTION scd_internal.serve_unregister(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.call_by_name('scd_unregister', relation, arguments) WHERE scd_internal.is_registered(relation);
    SELECT NULL::jsonb;
$$;
COMMENT ON FUNCTION scd_internal.serve_unregister IS 'makes a shard a plain table';

CREATE FUNCTION scd_internal.serve_begin(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    drawn bigint := CASE WHEN arguments -> 'dry_run' = 'false' THEN scd_internal.lock_as_shard(relation) END;
BEGIN
    PERFORM scd_internal.require_same_shape(scd_internal.shard_differences(scd_internal.registered(relation), arguments));
    RETURN jsonb_build_object('drawn', drawn, 'coordinated', scd_internal.coordinated_revision(relation));
END
$$;
COMMENT ON FUNCTION scd_internal.serve_begin IS 'makes ready for a revision, and tells which numbers are used';

-- For a part of a load, "plan" holds what the coordinator needs to judge the whole.
CREATE FUNCTION scd_internal.serve_load(relation regclass, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_array_elements(plan::jsonb || (to_jsonb(result) - 'plan'))
    FROM scd_internal.load(relation, (arguments -> 'options') - '{source,checkpoint,max_reject_fraction}'::text[] || jsonb_build_object(
        'query', format('a part from the coordinator, of %s', coalesce(arguments #>> '{options,source}', arguments #>> '{options,query}')),
        'as_of', arguments -> 'as_of', 'part', arguments -> 'part')) result
$$;
COMMENT ON FUNCTION scd_internal.serve_load IS 'loads the entries that the coordinator has sent';

CREATE FUNCTION scd_internal.newest_counts(relation regclass) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.registered(relation);
    counts jsonb;
BEGIN
    EXECUTE format('SELECT to_jsonb(log) - ''details'' FROM %s log WHERE revision = $1', d.log_table)
        INTO counts USING scd_internal.last_revision_drawn(d);
    RETURN counts;
END
$$;
COMMENT ON FUNCTION scd_internal.newest_counts IS 'the log''s row for the revision that a request has just made';

-- The coordinator also numbers states that no revision here has left.
CREATE FUNCTION scd_internal.serve_restore(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.call_by_name('scd_restore', relation,
        jsonb_build_object('revision', least((arguments ->> 'revision')::bigint, scd_internal.revision(relation))));
    SELECT scd_internal.newest_counts(relation);
$$;
COMMENT ON FUNCTION scd_internal.serve_restore IS 'restores a shard, and gives the counts';

CREATE FUNCTION scd_internal.serve_derive(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.derive_all(relation);
    SELECT scd_internal.newest_counts(relation);
$$;
COMMENT ON FUNCTION scd_internal.serve_derive IS 'fills the derived columns that an alteration or restore has left, and gives the counts';

CREATE FUNCTION scd_internal.serve_forget(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('found', scd_internal.forget_as_shard(relation, arguments -> 'business_key')::integer)
$$;
COMMENT ON FUNCTION scd_internal.serve_forget IS 'erases a key from a shard, and tells whether it was there';

CREATE FUNCTION scd_internal.serve_prune(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.call_by_name('scd_prune', relation, arguments);
    SELECT NULL::jsonb;
$$;
COMMENT ON FUNCTION scd_internal.serve_prune IS 'prunes a shard';

CREATE FUNCTION scd_internal.serve_confirm(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE sql AS $$
    SET CONSTRAINTS ALL IMMEDIATE;
    SELECT NULL::pg_catalog.jsonb;
$$;
COMMENT ON FUNCTION scd_internal.serve_confirm IS 'fails now if the commit would';

CREATE FUNCTION scd_internal.serve_check(relation regclass, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NEXT jsonb_build_object('coordinated', scd_internal.coordinated_revision(relation));
    IF arguments ? 'briefly' THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT jsonb_build_object('severity', 'error', 'problem', 'shard_differs', 'detail', format('The %s.', differences),
                              'hint', 'Make the columns and constraints alike, and repeat scd_register on the coordinator.')
    FROM scd_internal.shard_differences(scd_internal.registered(relation), arguments) differences WHERE differences IS NOT NULL;
    RETURN QUERY EXECUTE format('SELECT to_jsonb(p) FROM %s.scd_check($1) p', (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'scd'))
        USING relation;
END
$$;
COMMENT ON FUNCTION scd_internal.serve_check IS 'the last revision that a shard has of its coordinator, and its problems';

CREATE FUNCTION scd_internal.serve_rejects(relation regclass, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT to_jsonb(r) FROM %s.scd_rejects($1) r', (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'scd'))
        USING relation;
END
$$;
COMMENT ON FUNCTION scd_internal.serve_rejects IS 'the rows that a shard has set aside';

CREATE FUNCTION scd_internal.serve_knows_changes(relation regclass, arguments jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT to_jsonb((audit_from <= after AND NOT scd_internal.is_unlogged(relation) AND NOT scd_internal.erased_after(relation, after)) IS TRUE)
    FROM scd_internal.registered(relation), CAST(arguments ->> 'after' AS bigint) after
$$;
COMMENT ON FUNCTION scd_internal.serve_knows_changes IS 'whether the audit of a shard tells which keys have changed since a revision';

CREATE FUNCTION scd_internal.serve_changed_keys(relation regclass, arguments jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT to_jsonb(changed.*) FROM (SELECT DISTINCT %s FROM scd_internal.changed_keys(NULL::%s, $1)) changed',
                                scd_internal.quoted((scd_internal.registered(relation)).business_key), relation)
        USING (arguments ->> 'after')::bigint;
END
$$;
COMMENT ON FUNCTION scd_internal.serve_changed_keys IS 'the keys of a shard that have changed since a revision';
