-- The event triggers, and the order of their steps.
--
-- Each begins with a test in C, which spares the steps for DDL on tables that scd has no part in.
-- A step has the rights of whoever ran the DDL, unless it is SECURITY DEFINER. Anyone can call such
-- a step, so it takes no arguments and asks PostgreSQL what happened.

-- Not pinned, because converting the marks runs the user's USING clause.
CREATE FUNCTION scd_internal.after_ddl(tag text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    alters boolean := pg_catalog.starts_with(tag, 'ALTER');
BEGIN
    IF tag OPERATOR(pg_catalog.=) 'CREATE INDEX' THEN
        PERFORM scd_internal.follow_indexes();
        PERFORM scd_internal.follow_foreign_keys();
        RETURN;
    ELSIF tag OPERATOR(pg_catalog.=) 'CREATE VIEW' THEN
        PERFORM scd_internal.follow_types();
        RETURN;
    END IF;
    PERFORM scd_internal.refuse_citus_takeover();
    PERFORM scd_internal.keep_triggers_always() WHERE alters;
    PERFORM scd_internal.protect_triggers();
    IF tag OPERATOR(pg_catalog.=) 'CREATE TRIGGER' OR scd_internal.restores_older_format() THEN
        RETURN;
    END IF;
    PERFORM scd_internal.execute(scd_internal.follow_commands());
    IF alters THEN
        PERFORM scd_internal.follow_indexes();
        PERFORM scd_internal.follow_types();
        PERFORM scd_internal.follow_side_schemas() WHERE tag OPERATOR(pg_catalog.=) 'ALTER SCHEMA';
    END IF;
    PERFORM scd_internal.follow_live_tables();
    IF alters THEN
        PERFORM scd_internal.follow_foreign_keys();
        PERFORM scd_internal.rename_in_flows();
        PERFORM scd_internal.rename_in_links();
        PERFORM scd_internal.alter_fact_rejects();
        PERFORM scd_internal.save_moved_setups();
        PERFORM scd_internal.restore_waiting_rows();
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.after_ddl IS 'keeps dimensions, links and flows in step with CREATE and ALTER';

CREATE FUNCTION scd_internal.after_drop(spares_dependents boolean, restores_dump boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.require_no_links_left(restores_dump) WHERE spares_dependents;
    DELETE FROM scd_internal.schemas WHERE live IN (SELECT object_name FROM pg_event_trigger_dropped_objects() WHERE object_type = 'schema');
    PERFORM scd_internal.follow_live_drops();
    PERFORM scd_internal.drop_from_flows();
    PERFORM scd_internal.drop_from_links();
    PERFORM scd_internal.drop_fact_rejects();
    PERFORM scd_internal.drop_abandoned_shard_tables();
    PERFORM scd_internal.drop_abandoned_side_tables();
    PERFORM scd_internal.follow_drops();
END
$$;
COMMENT ON FUNCTION scd_internal.after_drop IS 'keeps dimensions, links and flows in step with drops';

CREATE FUNCTION scd_internal.on_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'scd_on_ddl';
COMMENT ON FUNCTION scd_internal.on_ddl IS 'takes the steps for an event, if its command may concern scd';

CREATE EVENT TRIGGER scd_before_ddl ON ddl_command_start WHEN TAG IN ('ALTER TABLE', 'DROP TABLE', 'DROP EXTENSION')
    EXECUTE FUNCTION scd_internal.on_ddl();
ALTER EVENT TRIGGER scd_before_ddl ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER scd_before_ddl IS 'sees the types of columns before they change, keeps the views of scd from blocking DDL, and lets guards outlive scd';

-- All of these ALTER commands but the last can rename a table or its columns.
CREATE EVENT TRIGGER scd_on_ddl ON ddl_command_end
    WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA', 'CREATE TRIGGER', 'CREATE INDEX', 'CREATE VIEW',
                 'ALTER TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE', 'ALTER INDEX', 'ALTER TYPE', 'ALTER SCHEMA',
                 'GRANT', 'REVOKE', 'DROP POLICY')
    EXECUTE FUNCTION scd_internal.on_ddl();
ALTER EVENT TRIGGER scd_on_ddl ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER scd_on_ddl IS 'follows renames, new columns, types, partitions, owners, triggers and rights';

CREATE EVENT TRIGGER scd_on_drop ON sql_drop EXECUTE FUNCTION scd_internal.on_ddl();
ALTER EVENT TRIGGER scd_on_drop ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER scd_on_drop IS 'follows dropped tables, partitions, columns and triggers';

CREATE EVENT TRIGGER scd_on_rewrite ON table_rewrite EXECUTE FUNCTION scd_internal.on_ddl();
ALTER EVENT TRIGGER scd_on_rewrite ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER scd_on_rewrite IS 'notices rewritten columns of tracked tables';
