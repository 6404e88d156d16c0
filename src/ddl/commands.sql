-- What the current DDL command did.

CREATE FUNCTION scd_internal.moves_object(command pg_ddl_command) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_moves_object';
COMMENT ON FUNCTION scd_internal.moves_object IS 'whether a command is a RENAME or a SET SCHEMA';

CREATE FUNCTION scd_internal.moved_from(command pg_ddl_command, OUT schema text, OUT relation text)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_moved_from';
COMMENT ON FUNCTION scd_internal.moved_from IS 'the former schema or name, if the command changed it';

CREATE FUNCTION scd_internal.renamed_from(command pg_ddl_command) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_renamed_from';
COMMENT ON FUNCTION scd_internal.renamed_from IS 'the former name, if the command renamed a column';

-- A rename through a parent reaches its children, but is reported for the parent alone.
CREATE FUNCTION scd_internal.renamed_columns() RETURNS TABLE (relation regclass, former text, present text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH RECURSIVE renamed(relation, former, present) AS (
        SELECT c.objid::regclass, scd_internal.renamed_from(c.command), a.attname::text
        FROM pg_event_trigger_ddl_commands() c JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.objid, c.objsubid)
        WHERE c.classid = 'pg_class'::regclass AND scd_internal.renamed_from(c.command) IS NOT NULL
        UNION
        SELECT inhrelid::regclass, former, present FROM pg_inherits JOIN renamed ON inhparent = relation)
    TABLE renamed;
END
$$;
COMMENT ON FUNCTION scd_internal.renamed_columns IS 'the columns that the current DDL command renamed';

CREATE FUNCTION scd_internal.retyped_columns(command pg_ddl_command) RETURNS text[]
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_retyped_columns';
COMMENT ON FUNCTION scd_internal.retyped_columns IS 'the columns that a command names in ALTER COLUMN TYPE';

CREATE FUNCTION scd_internal.conversion(command pg_ddl_command, name text, key smallint[], marks regclass) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_conversion';
COMMENT ON FUNCTION scd_internal.conversion IS 'the USING clause for a column, as SQL over the marks; NULL if there is none, empty if it reads more than the key';

CREATE FUNCTION scd_internal.changes_text_form(command pg_ddl_command) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_extends_text_form';
COMMENT ON FUNCTION scd_internal.changes_text_form IS 'whether a command renames an enum label, or adds a field of a row type';

CREATE FUNCTION scd_internal.renamed_label(command pg_ddl_command) RETURNS text[]
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_renamed_label';
COMMENT ON FUNCTION scd_internal.renamed_label IS 'the former and the new label, if the command renamed one of an enum';

CREATE FUNCTION scd_internal.adds_index(command pg_ddl_command) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'scd_adds_index';
COMMENT ON FUNCTION scd_internal.adds_index IS 'whether a command makes a unique index or an exclusion constraint';
