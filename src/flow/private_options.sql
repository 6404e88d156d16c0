-- The options of a flow that hold the user's data: its conditions and its scope.
--
-- pg_dump needs the catalog of flows to be public, so a trigger moves them to another table and leaves a stand-in.

CREATE FUNCTION scd_internal.hidden_option() RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN '"<hidden>"'::jsonb;
COMMENT ON FUNCTION scd_internal.hidden_option IS 'what stands in the catalog of flows for a private option; no load accepts it';

CREATE FUNCTION scd_internal.hide_options() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former jsonb;
    private jsonb;
BEGIN
    -- An insertion under a name that is taken comes to nothing.
    IF TG_RELID <> 'scd_internal.flows'::regclass THEN
        RAISE EXCEPTION 'this trigger serves only the catalog of flows' USING ERRCODE = 'trigger_protocol_violated';
    ELSIF TG_OP = 'INSERT' AND EXISTS (SELECT FROM scd_internal.flows WHERE name = NEW.name) THEN
        RETURN NEW;
    END IF;
    SELECT options INTO former FROM scd_internal.private_options WHERE flow = OLD.name;
    SELECT jsonb_object_agg(key, given) INTO private
    FROM jsonb_each(NEW.options) JOIN scd_internal.load_options() o ON o.name = key AND (is_condition OR key = 'scope'),
         coalesce(nullif(value, scd_internal.hidden_option()), former -> key) given
    WHERE given IS NOT NULL;
    IF (NEW.name, NEW.target, private) IS DISTINCT FROM (OLD.name, OLD.target, former) THEN
        DELETE FROM scd_internal.private_options WHERE flow = OLD.name;
        INSERT INTO scd_internal.private_options SELECT NEW.name, NEW.target, private WHERE private IS NOT NULL ON CONFLICT DO NOTHING;
    END IF;
    IF private IS NOT NULL THEN
        NEW.options := NEW.options || (SELECT jsonb_object_agg(key, scd_internal.hidden_option()) FROM jsonb_each(private));
    END IF;
    RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
END
$$;
COMMENT ON FUNCTION scd_internal.hide_options IS 'moves the private options of a flow out of its catalog row';

CREATE TRIGGER set_aside BEFORE INSERT OR DELETE OR UPDATE OF name, target, options ON scd_internal.flows
    FOR EACH ROW EXECUTE FUNCTION scd_internal.hide_options();
ALTER TABLE scd_internal.flows ENABLE ALWAYS TRIGGER set_aside;

-- pg_dump turns row security off.
CREATE FUNCTION scd_internal.with_private_options(stored scd_internal.flows) RETURNS scd_internal.flows
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
BEGIN
    stored.options := stored.options || (
        SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM scd_internal.private_options, jsonb_each(options)
        WHERE (flow, target) = (stored.name, stored.target) AND stored.options -> key = scd_internal.hidden_option());
    RETURN stored;
END
$$;
COMMENT ON FUNCTION scd_internal.with_private_options IS 'the catalog row of a flow, with those of its private options that the caller may read';
