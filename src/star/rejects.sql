-- The bad rows of fact loads.
--
-- They lie in a table beside the facts, which is made when a load first may need it. It is written with
-- the caller's rights. Only its owner can read it by SQL; scd_rejects shows other roles the rows that they gave.

CREATE TRIGGER protect BEFORE INSERT OR UPDATE OR DELETE ON scd_internal.fact_rejects
    FOR EACH ROW EXECUTE FUNCTION scd_internal.protect_catalog();

CREATE FUNCTION scd_internal.holds_fact_rejects(side regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_remove(ARRAY(SELECT name FROM scd_internal.columns(side)), 'username') = '{revision,source_row,rejected_at,reason,data}'
$$;
COMMENT ON FUNCTION scd_internal.holds_fact_rejects IS 'whether a table has the columns for the bad rows of a fact table';

CREATE FUNCTION scd_internal.fact_rejects_table(fact regclass) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.rejects_table FROM scd_internal.fact_rejects r
    WHERE r.fact = fact_rejects_table.fact AND scd_internal.holds_fact_rejects(r.rejects_table)
$$;
COMMENT ON FUNCTION scd_internal.fact_rejects_table IS 'the table for the bad rows of a fact table, or NULL';

-- Rows from before the column was there have no giver.
CREATE FUNCTION scd_internal.secure_fact_rejects(fact regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    side regclass := scd_internal.fact_rejects_table(fact);
BEGIN
    IF side IS NULL OR scd_internal.is_private(side) THEN
        RETURN;
    END IF;
    IF scd_internal.column_named(side, 'username') IS NULL THEN
        EXECUTE format('ALTER TABLE %s ADD username name, ALTER username SET DEFAULT current_user', side);
    END IF;
    EXECUTE format('CREATE TRIGGER scd_protect BEFORE UPDATE OR DELETE OR TRUNCATE ON %s EXECUTE FUNCTION scd_internal.protect_side_table()', side);
    -- Or it would stand in the way of DROP EXTENSION.
    EXECUTE format('ALTER TRIGGER scd_protect ON %s DEPENDS ON EXTENSION scd', side);
    PERFORM scd_internal.enable_always(side, '{scd_protect}'), scd_internal.screen_private_tables(fact, ARRAY[side]);
END
$$;
COMMENT ON FUNCTION scd_internal.secure_fact_rejects IS 'makes the table for the bad rows of a fact table private, and lets it note who gave each';

CREATE FUNCTION scd_internal.given_fact_rejects(side regclass, first bigint, last bigint) RETURNS TABLE (revision bigint, reason text, data jsonb)
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'scd_fact_rejects';
COMMENT ON FUNCTION scd_internal.given_fact_rejects IS 'the bad rows of some fact loads, in order: all for the owner, and else those that the caller gave';

CREATE FUNCTION scd_internal.provide_fact_rejects(fact regclass) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = fact);
    side text;
BEGIN
    IF scd_internal.fact_rejects_table(fact) IS NULL THEN
        IF NOT pg_has_role(class.relowner, 'USAGE') THEN
            RAISE EXCEPTION '% has no table for its bad rows yet', fact
                USING ERRCODE = 'insufficient_privilege',
                      HINT = 'Its owner makes one by a first load with on_error => ''reject'', and can then grant INSERT on it.';
        END IF;
        EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', fact);
    END IF;
    IF scd_internal.fact_rejects_table(fact) IS NULL THEN
        -- One that was restored without the catalog is taken up again.
        SELECT oid::regclass INTO side FROM pg_class
        WHERE (relnamespace, relowner, relname) = (class.relnamespace, class.relowner, scd_internal.derived_name(fact, 'rejects', 0))
          AND scd_internal.holds_fact_rejects(oid);
        IF NOT FOUND THEN
            side := format('%s.%I', class.relnamespace::regnamespace, scd_internal.free_name(fact, 'rejects'));
            EXECUTE format('CREATE TABLE %s (revision bigserial, source_row bigint, rejected_at timestamptz NOT NULL DEFAULT now(),'
                           ' reason text NOT NULL, data jsonb NOT NULL, PRIMARY KEY (revision, source_row))', side);
            EXECUTE format('COMMENT ON TABLE %s IS %L', side, 'kept by scd for a fact table: source rows that loads set aside');
            EXECUTE format('ALTER TABLE %s OWNER TO %s', side, class.relowner::regrole);
            PERFORM scd_internal.make_private(side::regclass);
        END IF;
        INSERT INTO scd_internal.fact_rejects VALUES (fact, side::regclass)
        ON CONFLICT ON CONSTRAINT fact_rejects_pkey DO UPDATE SET rejects_table = excluded.rejects_table;
    END IF;
    PERFORM scd_internal.secure_fact_rejects(fact) WHERE pg_has_role(class.relowner, 'USAGE');
    RETURN scd_internal.fact_rejects_table(fact);
END
$$;
COMMENT ON FUNCTION scd_internal.provide_fact_rejects IS 'the table for the bad rows of a fact table, which the owner makes if there is none';

CREATE FUNCTION scd_internal.report_fact_rejects(fact regclass, number bigint, OUT rejected bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_reason text;
BEGIN
    SELECT count(*), min(reason) FILTER (WHERE ordinality = 1) INTO rejected, first_reason
    FROM scd_internal.given_fact_rejects(scd_internal.fact_rejects_table(fact), number, number) WITH ORDINALITY;
    IF rejected > 0 THEN
        RAISE WARNING '% source % for % % rejected', rejected, CASE rejected WHEN 1 THEN 'row' ELSE 'rows' END,
                fact, CASE rejected WHEN 1 THEN 'was' ELSE 'were' END
            USING DETAIL = format('The first reason: %s.', rtrim(first_reason, '.')),
                  HINT = format('scd_rejects shows them under revision %s.', number);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.report_fact_rejects IS 'counts the rows that one fact load set aside, and warns of them';

-- The condition is an argument so that the planner cannot evaluate the call ahead of time.
CREATE FUNCTION scd_internal.refuse_fact(fact regclass, condition boolean) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'a row for % meets the condition reject_when', fact
        USING ERRCODE = 'check_violation', HINT = 'With on_error => ''reject'', such rows are set aside and the others load.';
END
$$;
COMMENT ON FUNCTION scd_internal.refuse_fact IS 'raises 23514 for a source row that meets reject_when';

CREATE FUNCTION scd_rejects(dimension regclass) RETURNS TABLE (revision bigint, reason text, data jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    side regclass := scd_internal.fact_rejects_table(dimension);
BEGIN
    IF EXISTS (SELECT FROM scd_internal.dimensions d WHERE d.dimension = scd_rejects.dimension)
       OR side IS NULL AND NOT EXISTS (SELECT FROM scd_internal.links l WHERE l.fact = scd_rejects.dimension) THEN
        RETURN QUERY SELECT * FROM scd_internal.rejects(dimension);
    ELSE
        RETURN QUERY SELECT * FROM scd_internal.given_fact_rejects(side, 0, 9223372036854775807);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_rejects IS 'the source rows that loads of a dimension or a fact table set aside, and why';
