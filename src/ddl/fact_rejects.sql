-- Keeping the table of a fact table's bad rows beside it. Like side tables, it is changed with the rights of
-- whoever ran the DDL.

CREATE FUNCTION scd_internal.alter_fact_rejects() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moved record;
BEGIN
    FOR moved IN
        SELECT r.fact, r.rejects_table, f.relowner::regrole AS owner, f.relnamespace, s.relowner
        FROM scd_internal.fact_rejects r JOIN pg_class f ON f.oid = r.fact JOIN pg_class s ON s.oid = r.rejects_table
        WHERE r.fact IN (SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass)
          AND scd_internal.holds_fact_rejects(r.rejects_table)
    LOOP
        PERFORM scd_internal.place_side_table(moved.fact, moved.rejects_table, 'rejects', moved.relnamespace);
        IF moved.relowner <> moved.owner THEN
            EXECUTE format('ALTER TABLE %s OWNER TO %s', moved.rejects_table, moved.owner);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.alter_fact_rejects IS 'follows the name, schema and owner of fact tables that have a table for bad rows';

CREATE FUNCTION scd_internal.forget_fact_rejects() RETURNS SETOF regclass
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM scd_internal.fact_rejects USING pg_event_trigger_dropped_objects() o
    WHERE o.object_type = 'table' AND o.objid IN (fact, rejects_table) RETURNING rejects_table
$$;
COMMENT ON FUNCTION scd_internal.forget_fact_rejects IS 'takes dropped tables out of the catalog of bad facts, and returns the tables for those';

CREATE FUNCTION scd_internal.drop_fact_rejects() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.drop_side_tables(ARRAY(
        SELECT side FROM scd_internal.forget_fact_rejects() side JOIN pg_class ON oid = side
        WHERE scd_internal.holds_fact_rejects(side) AND pg_has_role(relowner, 'USAGE')))
$$;
COMMENT ON FUNCTION scd_internal.drop_fact_rejects IS 'drops the bad rows of dropped fact tables';
