-- Which rows of an append-only source a run loads. numbering.c says why none is skipped.

CREATE FUNCTION scd_internal.numbering_of(source regclass, column_name text) RETURNS scd_internal.numbering
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_numbering';
COMMENT ON FUNCTION scd_internal.numbering_of IS 'follows a column through views to its sequence; NULL if it has none';

CREATE FUNCTION scd_internal.stray_numbering(origin regclass, column_name text) RETURNS regclass
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_stray_numbering';
COMMENT ON FUNCTION scd_internal.stray_numbering IS 'a partition or child that fills a column from anything but its parent''s sequence';

CREATE FUNCTION scd_internal.await_writers(sequence regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_await_writers';
COMMENT ON FUNCTION scd_internal.await_writers IS 'waits for the transactions that have drawn from a sequence';

CREATE FUNCTION scd_internal.checked_numbering(source regclass, checkpoint_column text) RETURNS scd_internal.numbering
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbering scd_internal.numbering :=
        scd_internal.numbering_of(source, scd_internal.required_column(source, checkpoint_column));
    refusal text := format('column "%s" of %s cannot be a checkpoint', checkpoint_column, source);
BEGIN
    IF numbering.sequence IS NULL THEN
        RAISE EXCEPTION USING MESSAGE = refusal, ERRCODE = 'object_not_in_prerequisite_state',
            DETAIL = 'It is not an identity or serial column of a local table, '
                     'nor a view''s column that passes one through unchanged.',
            HINT = 'Add a column of type bigint GENERATED ALWAYS AS IDENTITY to the table, and use that.';
    END IF;

    PERFORM scd_internal.fail('55000', refusal,
                format('Sequence %s %s, so a new row could be numbered below the checkpoint.',
                       seqrelid::regclass, fault),
                format('Run ALTER SEQUENCE %s %s.', seqrelid::regclass, mend))
    FROM pg_sequence JOIN pg_class ON oid = seqrelid,
         LATERAL (VALUES (seqincrement < 0, 'descends', 'INCREMENT 1'),
                         (seqcycle, 'cycles', 'NO CYCLE'),
                         (seqcache > 1, 'has CACHE ' || seqcache, 'CACHE 1'),
                         (relpersistence = 'u', 'is unlogged and starts again after a crash', 'SET LOGGED')
                 ) rule(broken, fault, mend)
    WHERE seqrelid = numbering.sequence AND broken;

    PERFORM scd_internal.fail('55000', refusal, 'A row whose number is NULL would never be loaded.',
                              format('Run ALTER TABLE %s ALTER %I SET NOT NULL.', member, name))
    FROM scd_internal.partition_tree(numbering.origin), scd_internal.columns(member)
    WHERE name = numbering.origin_column AND NOT not_null;

    PERFORM scd_internal.fail('55000', refusal,
                format('%s numbers its rows in its own way, so a new row could be numbered below the checkpoint.', stray),
                format('Drop the identity or default of its column %I, or let it draw from %s.',
                       numbering.origin_column, numbering.sequence::regclass))
    FROM scd_internal.stray_numbering(numbering.origin, numbering.origin_column) stray WHERE stray IS NOT NULL;

    PERFORM scd_internal.fail('0A000', refusal, 'Each node of Citus draws from a range of its own, so a new row could be numbered below the checkpoint.',
                              'Keep the feed in a local table, or load this one without a checkpoint.')
    FROM scd_internal.citus_table(numbering.origin) WHERE bounds IS NOT NULL;

    PERFORM scd_internal.require_all_rows(source);
    RETURN numbering;
END
$$;
COMMENT ON FUNCTION scd_internal.checked_numbering IS
    'the numbering of a checkpoint column, or 55000 if its numbers need not rise';

CREATE FUNCTION scd_internal.await_numbering(flow_name text) RETURNS scd_internal.numbering
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    flow scd_internal.flows := scd_internal.own_flow(flow_name);
    source regclass := scd_internal.flow_source(flow);
    numbering scd_internal.numbering;
BEGIN
    IF flow.checkpoint_column IS NOT NULL THEN
        numbering := scd_internal.checked_numbering(source, flow.checkpoint_column);
        PERFORM scd_internal.await_writers(numbering.sequence);
    END IF;
    RETURN numbering;
END
$$;
COMMENT ON FUNCTION scd_internal.await_numbering IS
    'waits until no more rows can appear up to the last number drawn, and returns it';

CREATE FUNCTION scd_internal.flow_checkpoint(flow scd_internal.flows) RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN scd_internal.loads_facts(flow) THEN scd_internal.fact_checkpoint(flow)
                ELSE scd_internal.checkpoint(flow.target, flow.name) END
$$;
COMMENT ON FUNCTION scd_internal.flow_checkpoint IS 'the number of the last row that a flow loaded';

CREATE FUNCTION scd_internal.numbering_storage(numbering scd_internal.numbering) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY[numbering.sequence, pg_relation_filenode(numbering.sequence),
                 coalesce(pg_relation_filenode(numbering.origin), min(pg_relation_filenode(relid)))]
    FROM pg_partition_tree(numbering.origin)
$$;
COMMENT ON FUNCTION scd_internal.numbering_storage IS
    'the sequence, its file and its table''s file; TRUNCATE RESTART IDENTITY replaces both files';

-- A restore of the target, or another flow, can move a checkpoint away from the row that a flow remembers.
CREATE FUNCTION scd_internal.low_bits(number bigint) RETURNS oid
LANGUAGE sql IMMUTABLE
RETURN (number & 4294967295)::oid;
COMMENT ON FUNCTION scd_internal.low_bits IS 'a checkpoint as an element of numbering_storage, where its inserters follow it';

CREATE FUNCTION scd_internal.inserters_of(source regclass, column_name text, number bigint) RETURNS oid[]
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_inserters';
COMMENT ON FUNCTION scd_internal.inserters_of IS 'the transactions that inserted the rows with a number into the table behind a source, unless those were updated since';

CREATE FUNCTION scd_internal.numbered_rows_sql(source regclass, checkpoint_column text, above bigint, up_to bigint)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat('SELECT * FROM ', source, ' WHERE true',
                  format(' AND %I OPERATOR(pg_catalog.>) ', checkpoint_column) || above::text,
                  format(' AND %I OPERATOR(pg_catalog.<=) ', checkpoint_column) || up_to::text)
$$;
COMMENT ON FUNCTION scd_internal.numbered_rows_sql IS
    'a query for the rows in a range of numbers; NULL leaves that end open';

-- This one runs the user's view, so it keeps the caller's search_path.
CREATE FUNCTION scd_internal.highest_number(source regclass, checkpoint_column text, above bigint, up_to bigint)
RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    highest bigint;
BEGIN
    EXECUTE pg_catalog.format('SELECT pg_catalog.max(%I) FROM (%s) numbered', checkpoint_column,
                              scd_internal.numbered_rows_sql(source, checkpoint_column, above, up_to)) INTO highest;
    RETURN highest;
END
$$;
COMMENT ON FUNCTION scd_internal.highest_number IS 'the highest number that is visible in a range';

CREATE FUNCTION scd_internal.refuse_renumbering(flow scd_internal.flows, source regclass, checkpoint bigint,
                                                numbering scd_internal.numbering) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    was pg_catalog.oid[] := flow.numbering_storage;
    is_now pg_catalog.oid[] := scd_internal.numbering_storage(numbering);
    reason pg_catalog.text;
BEGIN
    IF checkpoint IS NULL THEN
        RETURN;
    ELSIF numbering.last_drawn OPERATOR(pg_catalog.<) checkpoint THEN
        reason := pg_catalog.format('Sequence %s is at %s.',
                                    numbering.sequence::pg_catalog.regclass, numbering.last_drawn);
    ELSIF was[1] OPERATOR(pg_catalog.<>) is_now[1]
          OR (was[2] OPERATOR(pg_catalog.<>) is_now[2] AND was[3] OPERATOR(pg_catalog.<>) is_now[3]) THEN
        IF scd_internal.highest_number(source, flow.checkpoint_column, NULL, checkpoint) IS NOT NULL THEN
            reason := 'The table and its sequence were replaced or rewritten, and hold rows up to the checkpoint.';
        END IF;
    ELSIF was[4] OPERATOR(pg_catalog.=) scd_internal.low_bits(checkpoint) AND NOT pg_catalog.arraycontained(scd_internal.inserters_of(source, flow.checkpoint_column, checkpoint), was[5:]) THEN
        reason := 'A new row has that number, so the sequence was set back.';
    END IF;
    IF reason IS NOT NULL THEN
        RAISE EXCEPTION 'the numbering of % may have started again below checkpoint %', source, checkpoint
            USING ERRCODE = 'object_not_in_prerequisite_state', DETAIL = reason,
                  HINT = 'To load every row that it holds now, give scd_alter_flow start_after => 0, or for a dimension drop the flow and create it again. '
                         'To go on from the checkpoint, make sure that the sequence is past it '
                         'and give the source again to scd_alter_flow.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.refuse_renumbering IS 'raises 55000 where new rows may hide below the checkpoint';

CREATE FUNCTION scd_internal.safe_limit(highest bigint, awaited scd_internal.numbering,
                                        numbering scd_internal.numbering)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF awaited.sequence = numbering.sequence THEN
        IF highest <= awaited.last_drawn THEN
            RETURN highest;
        END IF;
        -- Rows that came during the run are left for the next, unless the run itself may have written them.
        IF numbering.last_drawn IS DISTINCT FROM awaited.last_drawn AND NOT EXISTS (
                SELECT FROM pg_locks
                WHERE pid = pg_backend_pid() AND relation = numbering.sequence AND mode = 'RowExclusiveLock') THEN
            RETURN awaited.last_drawn;
        END IF;
    END IF;
    PERFORM scd_internal.await_writers(numbering.sequence);
    RETURN highest;
END
$$;
COMMENT ON FUNCTION scd_internal.safe_limit IS
    'a number, at most the highest visible, up to which no more rows can appear';

-- A period that is loaded again does not end the version that a rewind has opened, and may have been overruled since.
CREATE FUNCTION scd_internal.replay_from(flow scd_internal.flows, rewound_to timestamptz) RETURNS timestamptz
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.fail('55000', format('cannot load the periods again that a rewind of %s has forgotten', flow.target),
                             hint => 'Undo it with scd_restore, and load the right periods over the wrong ones. Or TRUNCATE and load afresh.')
    WHERE rewound_to IS NOT NULL AND flow.options ->> 'effective_to' IS NOT NULL AND lower(coalesce(flow.options ->> 'mode', 'upsert')) = 'upsert';
    SELECT rewound_to WHERE flow.options ->> 'as_of_column' IS NOT NULL
        OR lower(coalesce(flow.options ->> 'mode', 'upsert')) = 'upsert' AND coalesce(flow.options ->> 'effective', flow.options ->> 'envelope') IS NOT NULL
$$;
COMMENT ON FUNCTION scd_internal.replay_from IS 'the time from which a flow loads its rows again after a rewind; NULL unless they have times of their own';

CREATE FUNCTION scd_internal.new_rows(flow scd_internal.flows, source regclass, awaited scd_internal.numbering,
                                      OUT above bigint, OUT up_to bigint, OUT storage oid[])
LANGUAGE plpgsql AS $$
DECLARE
    highest bigint;
    numbering scd_internal.numbering;
BEGIN
    IF flow.checkpoint_column IS NULL THEN
        RETURN;
    END IF;
    above := scd_internal.flow_checkpoint(flow);
    highest := scd_internal.highest_number(source, flow.checkpoint_column, above, NULL);
    numbering := scd_internal.checked_numbering(source, flow.checkpoint_column);
    PERFORM scd_internal.refuse_renumbering(flow, source, above, numbering);
    IF highest IS NOT NULL THEN
        up_to := scd_internal.safe_limit(highest, awaited, numbering);
    END IF;
    -- Another run may have gone past this one's limit while it waited for the target.
    IF up_to IS NULL OR up_to OPERATOR(pg_catalog.<=) above THEN
        up_to := NULL;
        RETURN;
    END IF;
    storage := pg_catalog.array_cat(scd_internal.numbering_storage(numbering),
        pg_catalog.array_prepend(scd_internal.low_bits(up_to), scd_internal.inserters_of(source, flow.checkpoint_column, up_to)));
END
$$;
COMMENT ON FUNCTION scd_internal.new_rows IS 'the checkpoint of a flow, and the next one if there are new rows';

CREATE FUNCTION scd_internal.rewind_fact_flows() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE scd_internal.flows SET fact_checkpoint = NULL WHERE target = TG_RELID;
    DELETE FROM scd_internal.fact_sources WHERE fact = TG_RELID AND columns IS NULL;
    UPDATE scd_internal.fact_sources SET checkpoint = NULL, is_direct = false WHERE fact = TG_RELID;
    DELETE FROM scd_internal.fact_digests WHERE fact = TG_RELID;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.rewind_fact_flows IS
    'makes TRUNCATE of a fact table a full refresh, as it is for a dimension';
