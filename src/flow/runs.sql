-- The log of runs. A success is part of its run's transaction; run.c writes a failure after the rollback.

-- Successes and failures are bounded apart, so that neither pushes the other out.
CREATE FUNCTION scd_internal.log_run(flow_name text, started timestamptz, source_rows bigint, rejected bigint,
                                     code text = NULL, message text = NULL) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO scd_internal.runs VALUES (flow_name, started, clock_timestamp(), source_rows, rejected, code, left(message, 2000))
    ON CONFLICT DO NOTHING;
    DELETE FROM scd_internal.runs WHERE flow = flow_name AND started_at IN (
        SELECT started_at FROM scd_internal.runs WHERE flow = flow_name AND (sqlstate IS NULL) = (code IS NULL)
        ORDER BY started_at DESC OFFSET 100);
$$;
COMMENT ON FUNCTION scd_internal.log_run IS 'notes a run of a flow, and keeps its last 100 successes and its last 100 failures';

-- A run is one transaction, so every flow in it has failed.
CREATE FUNCTION scd_internal.log_failure(flow_name text, runner regrole, started timestamptz, code text, message text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.log_run(name, started, NULL, NULL, code, message) FROM scd_internal.flows
    WHERE owner = runner AND (flow_name IS NULL OR name = flow_name OR name IN (SELECT scd_internal.flows_before(flow_name)))
    ORDER BY name;
END
$$;
COMMENT ON FUNCTION scd_internal.log_failure IS 'notes a failed run for each flow that was part of it';

CREATE FUNCTION scd_internal.forget_runs() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM scd_internal.runs WHERE NOT EXISTS (SELECT FROM scd_internal.flows WHERE name = flow) AND flow = OLD.name;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.forget_runs IS 'removes the runs of a dropped flow';

CREATE TRIGGER forget_runs AFTER DELETE ON scd_internal.flows FOR EACH ROW EXECUTE FUNCTION scd_internal.forget_runs();
ALTER TABLE scd_internal.flows ENABLE ALWAYS TRIGGER forget_runs;
