-- The checkpoint of a fact flow belongs to its table and its source. The flow has a copy, which it takes to another source.

CREATE FUNCTION scd_internal.fact_checkpoint(flow scd_internal.flows) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT greatest(flow.fact_checkpoint, max(checkpoint)) FROM scd_internal.fact_sources
    WHERE fact = flow.target AND source = scd_internal.flow_source_name(flow)
$$;
COMMENT ON FUNCTION scd_internal.fact_checkpoint IS 'the last row of its source that any flow has loaded into a flow''s fact table';

CREATE FUNCTION scd_internal.keep_fact_checkpoint(flow_name text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO scd_internal.fact_sources AS s (fact, source, checkpoint, numbering_storage)
    SELECT target, scd_internal.flow_source_name(f), fact_checkpoint, numbering_storage FROM scd_internal.flows f
    WHERE name = flow_name AND fact_checkpoint IS NOT NULL
    ON CONFLICT (fact, source) DO UPDATE SET checkpoint = excluded.checkpoint, numbering_storage = excluded.numbering_storage
    WHERE s.checkpoint IS NULL OR s.checkpoint < excluded.checkpoint
$$;
COMMENT ON FUNCTION scd_internal.keep_fact_checkpoint IS 'stores a flow''s checkpoint where it outlives the flow';

-- Rows are accounted for if they came through another flow, or from a source that still has its name and does not show
-- the table that the flow's checkpoint numbers.
CREATE FUNCTION scd_internal.refuse_loaded_rows(flow scd_internal.flows) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own text := scd_internal.flow_source_name(flow);
    origins oid[] := scd_internal.tables_behind(scd_internal.source_name((scd_internal.numbering_of(own::regclass, flow.checkpoint_column)).origin));
    is_unsure boolean;
BEGIN
    SELECT bool_or(is_direct AND source = own) OR scd_internal.fact_checkpoint(flow) IS NULL AND coalesce(
               bool_or(source NOT LIKE 'file %' AND (origins && scd_internal.tables_behind(source)) IS NOT FALSE),
               NOT EXISTS (SELECT FROM scd_internal.flows WHERE target = flow.target AND fact_checkpoint IS NOT NULL))
    INTO is_unsure FROM scd_internal.fact_sources WHERE fact = flow.target AND (is_direct OR checkpoint IS NOT NULL);
    IF NOT coalesce(is_unsure, false) THEN
        RETURN;
    ELSIF scd_internal.may_have_rows(flow.target) THEN
        RAISE EXCEPTION '% has rows that may have come from % in another way', flow.target, own
            USING ERRCODE = 'object_not_in_prerequisite_state', DETAIL = 'The flow would append them again.',
                  HINT = 'Give scd_alter_flow start_after => the number of the last row that is loaded, or 0 for none.';
    END IF;
    PERFORM scd_internal.forget_direct_loads(flow.target);
END
$$;
COMMENT ON FUNCTION scd_internal.refuse_loaded_rows IS 'raises 55000 if a fact flow could double rows that no checkpoint covers';

CREATE FUNCTION scd_internal.start_flow(flow scd_internal.flows, start_after bigint, is_new boolean) RETURNS scd_internal.flows
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own text := scd_internal.flow_source_name(flow);
BEGIN
    IF NOT scd_internal.loads_facts(flow) OR flow.checkpoint_column IS NULL THEN
        PERFORM scd_internal.fail('22023', 'start_after is for the flow of a fact table that has a checkpoint') WHERE start_after IS NOT NULL;
    ELSIF start_after IS NOT NULL AND NOT (is_new AND flow.last_run_at IS NOT NULL) THEN
        UPDATE scd_internal.flows f SET fact_checkpoint = start_after, numbering_storage = NULL
        WHERE target = flow.target AND scd_internal.flow_source_name(f) = own;
        UPDATE scd_internal.fact_sources SET checkpoint = NULL, is_direct = false WHERE (fact, source) = (flow.target, own);
        PERFORM scd_internal.keep_fact_checkpoint(flow.name);
    ELSIF is_new AND flow.last_run_at IS NULL THEN
        UPDATE scd_internal.flows SET fact_checkpoint = s.checkpoint, numbering_storage = s.numbering_storage
        FROM scd_internal.fact_sources s WHERE name = flow.name AND (fact, source) = (flow.target, own) AND s.checkpoint IS NOT NULL;
    END IF;
    RETURN flow;
END
$$;
COMMENT ON FUNCTION scd_internal.start_flow IS 'gives a fact flow the checkpoint that its caller names, or a new one that of its source';
