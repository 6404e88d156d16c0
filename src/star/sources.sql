-- What a fact table remembers of its sources, so that no call doubles its rows or empties a column.

CREATE FUNCTION scd_internal.begin_digest(fact regclass, earlier bigint[]) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_begin_digest';
COMMENT ON FUNCTION scd_internal.begin_digest IS 'starts the digest of a load, given those of earlier ones in ascending order';

CREATE FUNCTION scd_internal.digest_row(fact regclass, source_row record, is_rejected boolean = false) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_digest_row';
COMMENT ON FUNCTION scd_internal.digest_row IS 'true; adds a row to the digest of a load, or takes a rejected one out of its sample';

CREATE FUNCTION scd_internal.digest(fact regclass, OUT digest bigint, OUT is_known boolean, OUT sample bigint[])
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_digest';
COMMENT ON FUNCTION scd_internal.digest IS 'the digest of a load, whether it began with all rows of an earlier one, and the hashes of some rows';

CREATE FUNCTION scd_internal.protect_fact_sources() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.require_owner(oid) FROM pg_class
    WHERE oid IN (OLD.fact, NEW.fact)
      AND NOT (has_any_column_privilege(oid, 'INSERT') AND TG_OP <> 'DELETE' AND NEW.checkpoint IS NOT DISTINCT FROM OLD.checkpoint);
    IF current_setting('scd_ddl.restoring', true) = 'on' OR current_setting('session_replication_role') = 'replica' THEN
        NEW.numbering_storage := NULL;
    END IF;
    RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
END
$$;
COMMENT ON FUNCTION scd_internal.protect_fact_sources IS 'lets those who load a table note their sources, and only its owner move a checkpoint';

CREATE TRIGGER protect BEFORE INSERT OR UPDATE OR DELETE ON scd_internal.fact_sources
    FOR EACH ROW EXECUTE FUNCTION scd_internal.protect_fact_sources();
ALTER TABLE scd_internal.fact_sources ENABLE ALWAYS TRIGGER protect;

CREATE FUNCTION scd_internal.source_name(source regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                     WHERE c.oid = source AND relpersistence <> 't'), '')
$$;
COMMENT ON FUNCTION scd_internal.source_name IS 'the name under which a source is remembered; empty for a query or a temporary table';

CREATE FUNCTION scd_internal.tables_behind(source text) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE behind(relation) AS (
        SELECT oid FROM pg_class WHERE relname = (parse_ident(CASE WHEN source <> '' AND source NOT LIKE 'file %' THEN source END))[2] AND scd_internal.source_name(oid) = source
        UNION
        SELECT refobjid FROM behind JOIN pg_rewrite r ON ev_class = relation JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)
        WHERE refclassid = 'pg_class'::regclass)
    SELECT array_agg(member::oid) FROM behind, scd_internal.partition_tree(relation)
$$;
COMMENT ON FUNCTION scd_internal.tables_behind IS 'a source and all that its views read, with their partitions; NULL if nothing has its name';

CREATE FUNCTION scd_internal.may_have_rows(fact regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN has_any_column_privilege(fact, 'SELECT') AND NOT row_security_active(fact) THEN scd_internal.has_rows(fact) ELSE true END
$$;
COMMENT ON FUNCTION scd_internal.may_have_rows IS 'false if the caller can see that a table is empty';

CREATE FUNCTION scd_internal.require_fact_columns(fact regclass, source text, filled text[], unused text[], options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unfilled record;
BEGIN
    IF scd_internal.choice('missing_columns', coalesce(options ->> 'missing_columns', 'error'), 'error', 'null') = 'null' THEN
        RETURN;
    END IF;
    unused := ARRAY(SELECT name FROM unnest(unused) name WHERE scd_internal.column_named(fact, name) IS NULL);
    SELECT name, name = ANY (s.columns) AS was_given INTO unfilled
    FROM scd_internal.columns(fact) LEFT JOIN scd_internal.fact_sources s
         ON s.fact = require_fact_columns.fact AND s.source = nullif(require_fact_columns.source, '')
    WHERE name <> ALL (filled || scd_internal.linked_columns(require_fact_columns.fact) || scd_internal.generated_columns(require_fact_columns.fact))
      AND (name = ANY (s.columns) OR unused <> '{}' AND pg_get_serial_sequence(require_fact_columns.fact::text, name) IS NULL)
    ORDER BY was_given DESC NULLS LAST, number LIMIT 1;
    IF FOUND THEN
        RAISE EXCEPTION 'the source has no column "%" for %', unfilled.name, fact
            USING ERRCODE = 'undefined_column',
                  DETAIL = CASE WHEN unfilled.was_given THEN 'It gave that column before.'
                                ELSE format('It has columns that match none: %s.', scd_internal.quoted(unused)) END,
                  HINT = scd_internal.rename_advice(unfilled.name, unused) || 'To load facts without it, give missing_columns => ''null''.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.require_fact_columns IS 'refuses a source that has lost a column, or that seems to spell one in another way';

CREATE FUNCTION scd_internal.note_fact_source(fact regclass, source text, filled text[], is_direct boolean) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO scd_internal.fact_sources AS s (fact, source, columns, is_direct)
    SELECT $1, $2, CASE WHEN $2 <> '' THEN $3 END, $4
    WHERE NOT EXISTS (SELECT FROM scd_internal.fact_sources s WHERE (s.fact, s.source) = ($1, $2) AND s.is_direct >= $4 AND ($2 = '' OR columns = $3))
    ON CONFLICT (fact, source) DO UPDATE SET columns = excluded.columns, is_direct = s.is_direct OR excluded.is_direct
$$;
COMMENT ON FUNCTION scd_internal.note_fact_source IS 'remembers that a source has filled these columns';

-- The second look keeps the digest of a load that has committed since the caller's.
CREATE FUNCTION scd_internal.forget_direct_loads(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE scd_internal.fact_sources SET is_direct = false WHERE fact = relation AND is_direct;
    DELETE FROM scd_internal.fact_digests WHERE fact = relation AND NOT (SELECT scd_internal.may_have_rows(relation));
$$;
COMMENT ON FUNCTION scd_internal.forget_direct_loads IS 'for a table that has been emptied';

CREATE FUNCTION scd_internal.begin_direct_load(relation regclass, source_name text, reads oid[], again boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
BEGIN
    PERFORM scd_internal.await_dimensions(relation);
    -- A flow that is running has its links locked.
    PERFORM FROM scd_internal.links WHERE fact = relation ORDER BY key_column FOR SHARE;
    IF NOT scd_internal.may_have_rows(relation) THEN
        PERFORM scd_internal.forget_direct_loads(relation);
    ELSIF again IS NOT TRUE THEN
        reads := ARRAY(SELECT member::oid FROM unnest(reads) parent, scd_internal.partition_tree(parent));
        PERFORM scd_internal.fail('55000', format('a flow has loaded rows of %s into %s already', source, relation),
                                  hint => 'scd_run loads the new rows. To append all of them, give again => true.')
        FROM scd_internal.fact_sources, scd_internal.tables_behind(source) behind
        WHERE fact = relation AND checkpoint IS NOT NULL AND (source = source_name OR behind <@ reads OR behind @> nullif(reads, '{}'));
        PERFORM scd_internal.fail('55000', format('cannot tell whether %s has these rows already', relation),
                                  'A partial dump has left out what was known of its earlier loads.', 'If the rows are new, give again => true this once.')
        FROM scd_internal.fact_sources WHERE fact = relation AND is_direct AND has_any_column_privilege(relation, 'INSERT')
          AND NOT EXISTS (SELECT FROM scd_internal.fact_digests WHERE (fact, digest) = (relation, 0));
    END IF;
    PERFORM scd_internal.begin_digest(relation, ARRAY(SELECT digest FROM scd_internal.fact_digests WHERE fact = relation AND digest > 0 ORDER BY digest));
END
$$;
COMMENT ON FUNCTION scd_internal.begin_direct_load IS 'refuses a load whose rows may have come without a digest, and starts its own';

-- One row that equals an earlier one is taken for a second such fact, and so are all if the source itself has equal rows.
-- Of two equal loads at one time, the second waits here for the first. Digest 0 says that the table's loads are known.
CREATE FUNCTION scd_internal.end_direct_load(relation regclass, inserted bigint, again boolean, flows_file text = NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
DECLARE
    load record := scd_internal.digest(relation);
    sample bigint[] := (SELECT load.sample FROM unnest(load.sample) hash HAVING count(DISTINCT hash) = count(*));
    known bigint[];
BEGIN
    -- Rows that a trigger sends to a child table do not count as inserted.
    IF inserted = 0 AND load.sample = '{}' THEN
        RETURN;
    END IF;
    WITH noted AS (INSERT INTO scd_internal.fact_digests SELECT relation, unnest(ARRAY[0, load.digest] || sample) ON CONFLICT DO NOTHING RETURNING digest)
    SELECT ARRAY(SELECT unnest(load.digest || sample) EXCEPT TABLE noted) INTO known;
    IF (load.is_known OR load.digest = ANY (known) OR cardinality(known) > 1) AND again IS NOT TRUE THEN
        RAISE EXCEPTION 'an earlier load of % had all or some of the same rows%', relation, coalesce(' as file "' || flows_file || '"', '')
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = CASE WHEN flows_file IS NULL THEN 'Load only the new rows, as a flow does. If these are further facts, or you have deleted the earlier ones, give again => true.'
                              ELSE 'Leave only new and mended rows in it. If these are further facts, or you have deleted the earlier ones, give the flow "again": true.' END;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.end_direct_load IS 'refuses a load that repeats rows of an earlier one';
