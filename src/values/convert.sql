-- Conversions for loads that are written in SQL. sql_access.c has the rules.

CREATE FUNCTION scd_internal.renamed(names text[], rename jsonb) RETURNS text[]
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'scd_renamed_columns';
COMMENT ON FUNCTION scd_internal.renamed IS 'the names of a source''s columns after the argument "rename"';

CREATE FUNCTION scd_internal.formats_of(names text[], formats jsonb) RETURNS text[]
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'scd_formats_of_columns';
COMMENT ON FUNCTION scd_internal.formats_of IS 'the format that the argument "formats" gives each column, or NULL';

CREATE FUNCTION scd_internal.rename_advice(wanted text, names text[]) RETURNS text
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'scd_advise_rename';
COMMENT ON FUNCTION scd_internal.rename_advice IS 'a hint that says how to rename the name that is most like the wanted one';

CREATE FUNCTION scd_internal.converted(value "any", type anyelement, target regclass, column_name text, time_zone text,
                                       format text, trim_text boolean, is_key boolean) RETURNS anyelement
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'scd_converted';
COMMENT ON FUNCTION scd_internal.converted IS 'a source''s value as a load would give it to a column, before any domain is checked';

CREATE FUNCTION scd_internal.is_padded(value text) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scd_text_is_padded';
COMMENT ON FUNCTION scd_internal.is_padded IS 'whether trim_text would cut anything off a text';
