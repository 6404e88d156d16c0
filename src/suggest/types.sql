-- What scd_suggest knows of a column.

CREATE TYPE scd_internal.column_profile AS (
    ordinal integer, name text, words text, type_sql text, base regtype, category "char", is_serial boolean,
    sampled bigint, filled bigint, distinct_values bigint, past_times bigint, completes_key text[], extremes text[],
    time_format text);
COMMENT ON TYPE scd_internal.column_profile IS 'what scd_suggest knows of a column';
COMMENT ON COLUMN scd_internal.column_profile.words IS 'its name in snake case';
COMMENT ON COLUMN scd_internal.column_profile.completes_key IS
    'the columns up to this one that are named like keys, if together they are unique';
COMMENT ON COLUMN scd_internal.column_profile.extremes IS 'how the least and the greatest of its values begin, as text';
COMMENT ON COLUMN scd_internal.column_profile.time_format IS 'the one pattern by which all its texts are past times, if they need one';

CREATE TYPE scd_internal.suggested_file AS (arguments text, formats jsonb, is_json boolean, is_content boolean);
COMMENT ON TYPE scd_internal.suggested_file IS 'how a suggested load reads its file';
