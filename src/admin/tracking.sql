-- scd_track and scd_untrack.

CREATE FUNCTION scd_internal.require_untracked(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55000', format('%s is tracked in history %s', live_table, dimension),
                             hint => format('Call scd_untrack(%L) first.', live_table))
    FROM scd_internal.dimensions WHERE relation IN (dimension, live_table) AND live_table IS NOT NULL
$$;
COMMENT ON FUNCTION scd_internal.require_untracked IS 'refuses a tracked table, and its history';

CREATE FUNCTION scd_internal.obstacle_to_tracking(live regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN relkind NOT IN ('r', 'p') THEN 'It is not a table.'
                WHEN EXISTS (SELECT FROM pg_depend JOIN pg_extension e ON (e.tableoid, e.oid, extname) = (refclassid, refobjid, 'scd')
                             WHERE (classid, objid, deptype) = ('pg_class'::regclass, live, 'e')) THEN 'It is a catalog of scd.'
                WHEN relpersistence = 't' THEN 'It is temporary.'
                WHEN reloftype <> 0 THEN 'It is a typed table.'
                WHEN relispartition THEN format('It is a partition of %s, which can be tracked as a whole.', pg_partition_root(live))
                WHEN relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE live IN (inhrelid, inhparent))
                    THEN 'It takes part in table inheritance.'
                WHEN EXISTS (SELECT FROM scd_internal.dimensions d WHERE live = ANY (dimension || scd_internal.side_tables(d)))
                    THEN 'It is a dimension, or a side table of one.' END
    FROM pg_class WHERE oid = live
$$;
COMMENT ON FUNCTION scd_internal.obstacle_to_tracking IS 'why a relation cannot be tracked, or NULL';

-- The live table comes first, as it does for its writers.
CREATE FUNCTION scd_internal.lock_live(live regclass, mode text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    obstacle text;
BEGIN
    PERFORM scd_internal.require_argument('live', live IS NOT NULL);
    PERFORM scd_internal.require_owner(live);
    obstacle := scd_internal.obstacle_to_tracking(live);
    IF obstacle IS NOT NULL AND NOT scd_internal.is_recording(live) OR live <> pg_partition_root(live) THEN
        RAISE EXCEPTION '% cannot be tracked', live USING ERRCODE = 'wrong_object_type', DETAIL = obstacle;
    END IF;
    PERFORM scd_internal.record_pending();
    EXECUTE format('LOCK TABLE %s IN %s MODE', live, scd_internal.choice('mode', mode, 'share row exclusive', 'access exclusive'));
END
$$;
COMMENT ON FUNCTION scd_internal.lock_live IS 'checks that the caller may track a table, and keeps its writers out until commit';

CREATE FUNCTION scd_internal.live_key(live regclass, given text[], excluded text[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key text[] := (SELECT columns FROM scd_internal.unique_keys(live) WHERE is_primary);
BEGIN
    IF given IS NOT NULL THEN
        PERFORM scd_internal.require_elements('business_key', given);
        key := ARRAY(SELECT scd_internal.required_column(live, name) FROM unnest(given) name);
    END IF;
    IF key IS NULL THEN
        RAISE EXCEPTION '% has no primary key', live USING ERRCODE = 'object_not_in_prerequisite_state',
            HINT = 'Add one, or name NOT NULL columns that have a unique index in business_key.';
    ELSIF NOT EXISTS (SELECT FROM scd_internal.unique_keys(live) WHERE columns <@ key AND columns @> key) THEN
        RAISE EXCEPTION '(%) is not a key of %', scd_internal.quoted(key), live USING ERRCODE = 'object_not_in_prerequisite_state',
            HINT = 'Make these columns NOT NULL, and give them a unique index without a condition.';
    END IF;
    PERFORM scd_internal.require_recorded_key(key, excluded);
    RETURN key;
END
$$;
COMMENT ON FUNCTION scd_internal.live_key IS 'the key by which a table is tracked, checked';

CREATE FUNCTION scd_internal.history_name(live regclass, given text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = live);
    parts text[] := coalesce(parse_ident(given), ARRAY[class.relname || '_history']);
BEGIN
    IF cardinality(parts) > 2 OR octet_length(parts[cardinality(parts)]) > current_setting('max_identifier_length')::integer THEN
        RAISE EXCEPTION '"%" is too long a name for a history', array_to_string(parts, '.')
            USING ERRCODE = 'name_too_long', HINT = 'Give a shorter one in the argument "history", with or without a schema.';
    END IF;
    RETURN CASE cardinality(parts) WHEN 1 THEN format('%s.%I', class.relnamespace::regnamespace, parts[1])
                                   ELSE format('%I.%I', parts[1], parts[2]) END;
END
$$;
COMMENT ON FUNCTION scd_internal.history_name IS 'the name of a history as SQL; without a schema it lies beside the live table';

CREATE FUNCTION scd_internal.register_with(history regclass, key text[], guard text, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    valid text[] := ARRAY(SELECT name FROM unnest((scd_internal.public_routine('scd_register')).proargnames) name
                          WHERE name NOT IN ('dimension', 'business_key', 'guard'));
    unknown text := (SELECT min(name) FROM jsonb_object_keys(options) name WHERE name <> ALL (valid));
BEGIN
    IF unknown IS NOT NULL THEN
        RAISE EXCEPTION 'unknown option "%"', unknown USING ERRCODE = 'invalid_parameter_value',
            HINT = format('The options are %s.', array_to_string(valid, ', '));
    END IF;
    EXECUTE 'SELECT ' || scd_internal.call_sql('scd_register', history, options || jsonb_build_object('business_key', key, 'guard', guard));
END
$$;
COMMENT ON FUNCTION scd_internal.register_with IS 'calls scd_register with the arguments in a JSON object';

CREATE FUNCTION scd_internal.name_beside(live regclass, usual text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN scd_internal.column_named(live, usual) IS NULL THEN usual ELSE 'scd_' || usual END
$$;
COMMENT ON FUNCTION scd_internal.name_beside IS 'the name for a column of scd''s own in a history, which makes way for a live column';

CREATE FUNCTION scd_internal.actor_columns(live regclass, derived jsonb) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(scd_internal.name_beside(live, actor), actor), '{}') || coalesce(derived, '{}')
    FROM unnest('{opened_by,closed_by}'::text[]) actor WHERE actor NOT IN (SELECT kind FROM scd_internal.derived_columns(derived))
$$;
COMMENT ON FUNCTION scd_internal.actor_columns IS 'these derived columns, with those for who opened and closed a version';

CREATE FUNCTION scd_internal.create_history(live regclass, name text, key text[], excluded text[], guard text, options jsonb)
RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- Closing a version makes its row longer. With room on its page, it needs no new index entries.
    EXECUTE format('CREATE %s TABLE %s (%s) WITH (fillfactor = 90)', CASE WHEN scd_internal.is_unlogged(live) THEN 'UNLOGGED' END, name,
                   (SELECT string_agg(format('%I %s', c.name, definition), ', ' ORDER BY number)
                    FROM scd_internal.trackable_columns(live) c WHERE c.name <> ALL (excluded)));
    EXECUTE format('ALTER TABLE %s OWNER TO %s', name, (SELECT relowner::regrole FROM pg_class WHERE oid = live));
    PERFORM scd_internal.make_private(name::regclass);
    PERFORM scd_internal.register_with(name::regclass, key, coalesce(guard, 'trigger'),
        (SELECT jsonb_object_agg(option, scd_internal.name_beside(live, usual))
         FROM unnest('{valid_from,valid_to,is_current,surrogate_key}'::text[], '{valid_from,valid_to,is_current,scd_key}'::text[]) own(option, usual))
        || options || jsonb_build_object('derived', scd_internal.actor_columns(live, nullif(options -> 'derived', 'null'))));
    RETURN name::regclass;
END
$$;
COMMENT ON FUNCTION scd_internal.create_history IS 'creates and registers an empty dimension with the columns of a live table';

CREATE FUNCTION scd_internal.reuse_history(live regclass, history regclass, guard text, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions;
BEGIN
    IF NOT scd_internal.is_registered(history) THEN
        RAISE EXCEPTION '% already exists, and is not a dimension', history USING ERRCODE = 'duplicate_table',
            HINT = 'Give another name in the argument "history", or register that table with scd_register first.';
    END IF;
    d := scd_internal.locked(history, readers_too => false);
    IF d.live_table <> live THEN
        PERFORM scd_internal.require_untracked(history);
    ELSIF d.live_table IS NULL AND options <> '{}' THEN
        RAISE NOTICE '% keeps the settings that it was registered with', history USING HINT = 'Change them with scd_alter.';
    END IF;
    IF d.triggers THEN
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_disable_triggers', history, '{}');
    END IF;
    PERFORM scd_internal.register_again(scd_internal.registered(history));
    IF guard <> d.guard OR scd_internal.actor_columns(live, d.derived) <> d.derived AND d.scd_type = 2 THEN
        EXECUTE 'SELECT ' || scd_internal.call_sql('scd_alter', history,
            jsonb_build_object('guard', guard, 'derived', scd_internal.actor_columns(live, d.derived)));
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.reuse_history IS 'repairs an existing dimension, and makes it ready to be the history of a table';

CREATE FUNCTION scd_internal.require_trackable(d scd_internal.dimensions, live regclass, key text[], excluded text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clash text := (SELECT min(c.name) FROM scd_internal.trackable_columns(live) c
                   WHERE c.name <> ALL (excluded || key)
                     AND (c.name = ANY (scd_internal.structural_columns(d) || scd_internal.generated_columns(d.dimension))
                          OR d.derived ? c.name));
    has_members boolean := scd_internal.has_rows(d.members_table);
BEGIN
    PERFORM scd_internal.require_unsharded(d.dimension, 'tracking a table');
    IF d.scd_type = 1 OR d.type0 <> '{}' OR has_members THEN
        RAISE EXCEPTION 'a history cannot have %',
            CASE WHEN d.scd_type = 1 THEN 'scd_type 1' WHEN has_members THEN 'reserved or inferred members' ELSE 'type0 columns' END
            USING ERRCODE = 'feature_not_supported', DETAIL = 'Its open versions are the live rows, and its closed ones their past.';
    ELSIF NOT (key <@ d.business_key AND key @> d.business_key) THEN
        RAISE EXCEPTION 'the key of history % is (%), not (%)', d.dimension, scd_internal.quoted(d.business_key), scd_internal.quoted(key)
            USING ERRCODE = 'invalid_parameter_value', HINT = 'Leave business_key out, or track into another history.';
    ELSIF clash IS NOT NULL THEN
        RAISE EXCEPTION 'column "%" of % has another use in history %', clash, live, d.dimension
            USING ERRCODE = 'duplicate_column', HINT = 'Exclude it, or give the history''s column another name.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.require_trackable IS 'refuses a dimension whose open versions could not equal the rows of a table';

CREATE FUNCTION scd_internal.tracking_options(options jsonb) RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('22023', 'options must be a JSON object', hint => 'Name arguments of scd_register, as in ''{"type1": ["last_seen"]}''.')
    WHERE jsonb_typeof(options) <> 'object';
    SELECT coalesce(options, '{}');
$$;
COMMENT ON FUNCTION scd_internal.tracking_options IS 'the argument "options", checked';

CREATE FUNCTION scd_track(
    live regclass, history text = NULL, business_key text[] = NULL, exclude text[] = NULL,
    guard text = NULL, options jsonb = '{}', mask text[] = NULL, actor_column text = NULL,
    index_activity boolean = NULL) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s scd_internal.schemas := scd_internal.schema_of(live);
    target regclass;
    d scd_internal.dimensions;
    key text[];
    excluded text[];
    withdrawn text[];
    added text[];
BEGIN
    PERFORM scd_internal.lock_live(live, 'share row exclusive');
    options := scd_internal.tracking_options(options);
    target := coalesce(CASE WHEN history IS NULL THEN scd_internal.history_of(live) END, to_regclass(scd_internal.history_name(live, history)));
    IF target IS DISTINCT FROM scd_internal.history_of(live) THEN
        PERFORM scd_internal.require_untracked(live), scd_internal.require_untracked(target);
    END IF;
    SELECT * INTO d FROM scd_internal.dimensions WHERE dimension = target;
    index_activity := coalesce(index_activity, target IS NULL);
    exclude := scd_internal.column_patterns(live, 'exclude', exclude, d.live_excluded, s.exclude);
    mask := scd_internal.column_patterns(live, 'mask', mask, d.live_masks, s.mask);
    withdrawn := ARRAY(SELECT name FROM unnest(d.type1 || d.type1_all || d.type2) name WHERE name <> ALL (d.live_masked)
                       AND scd_internal.matches(name, exclude || mask || scd_internal.generated_from(live, exclude || mask))
                       AND (scd_internal.matches(name, mask) OR NOT scd_internal.matches(name, d.live_excluded)));
    excluded := scd_internal.matching_columns(live, exclude || mask) || scd_internal.generated_from(live, exclude || mask);
    key := scd_internal.live_key(live, coalesce(business_key, d.business_key), excluded);
    IF target IS NULL THEN
        target := scd_internal.create_history(live, scd_internal.history_name(live, history), key, excluded, guard, options);
    ELSE
        PERFORM scd_internal.reuse_history(live, target, guard, options);
    END IF;
    PERFORM scd_internal.require_trackable(scd_internal.registered(target), live, key, excluded);

    UPDATE scd_internal.dimensions SET live_table = live, live_excluded = exclude, live_masks = mask,
        live_actor = CASE WHEN actor_column IS NULL THEN live_actor WHEN actor_column <> '' THEN scd_internal.required_column(live, actor_column) END
    WHERE dimension = target RETURNING * INTO d;
    PERFORM scd_internal.follow_live_owner(d);
    added := scd_internal.follow_live_definition(d, rewritten => true, adopts => true, withdrawn => withdrawn);
    UPDATE scd_internal.dimensions
    SET live_partitions = ARRAY(SELECT member FROM scd_internal.partition_tree(live) WHERE member <> live ORDER BY 1)
    WHERE dimension = target RETURNING * INTO d;
    PERFORM scd_internal.attach_tracking(live, live || d.live_partitions), scd_internal.guard_untracked(live, false);
    PERFORM scd_internal.catch_up(target, added, scd_internal.initial_time(d));
    PERFORM scd_internal.index_foreign_keys(d, only_if_small => false);
    PERFORM scd_internal.index_activity(d) WHERE index_activity;
    PERFORM scd_internal.follow_rights(live);
    RETURN target;
END
$$;
COMMENT ON FUNCTION scd_track IS 'keeps the history of a table in a dimension beside it, and returns that; repeating it mends any difference';

CREATE FUNCTION scd_untrack(live regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.require_argument('live', live IS NOT NULL);
    -- A table that was restored without the catalog has only triggers to lose.
    IF scd_internal.history_of(live) IS NULL AND NOT scd_internal.is_recording(live) THEN
        RAISE EXCEPTION '% is not tracked', live USING ERRCODE = 'object_not_in_prerequisite_state',
            HINT = 'Name the live table, not its history.';
    END IF;
    PERFORM scd_internal.lock_live(live, 'access exclusive');
    -- Without this policy the history stays closed, and no longer depends on the extension.
    PERFORM scd_internal.set_policy(member, 'scd_live', false, NULL)
    FROM scd_internal.partition_tree(scd_internal.history_of(live)) WHERE member IS NOT NULL;
    -- The excluded columns stay on record, so that tracking again copies no secret.
    UPDATE scd_internal.dimensions SET (live_table, live_columns, live_partitions) = (NULL, '{}', '{}') WHERE live_table = live;
    PERFORM scd_internal.detach_tracking(ARRAY(SELECT member FROM scd_internal.partition_tree(live)));
    UPDATE scd_internal.schemas s SET except_tables = except_tables || relname::text COLLATE "default"
    FROM pg_class WHERE oid = scd_untrack.live AND s.live = (scd_internal.schema_of(oid)).live AND NOT scd_internal.matches(relname, except_tables);
END
$$;
COMMENT ON FUNCTION scd_untrack IS 'stops recording the changes of a table; its history stays, as an ordinary dimension';
