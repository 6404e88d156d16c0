-- What is known of one key.

CREATE FUNCTION scd_explain(dimension regclass, business_key jsonb)
RETURNS TABLE (at timestamptz, kind text, state jsonb, revision bigint)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'scd_explain';
COMMENT ON FUNCTION scd_explain IS 'the known instants of one key: what stands for each, the state from then on, and the revision that made it known';
