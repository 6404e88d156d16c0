-- Reading and protecting the catalog of flows.

CREATE FUNCTION scd_internal.protect_flows() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM scd_internal.require_owner(oid) FROM pg_class WHERE oid = OLD.target;
    PERFORM scd_internal.require_owner(NEW.target);
    IF NOT pg_has_role(NEW.owner, 'USAGE') THEN
        RAISE EXCEPTION 'permission denied to store flow "%" for role %', NEW.name, NEW.owner
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    IF TG_OP = 'INSERT' OR current_setting('session_replication_role') = 'replica' THEN
        -- File numbers mean nothing in a database that the row is restored or replicated to.
        NEW.numbering_storage := NULL;
    END IF;
    RETURN coalesce(NEW, OLD);
END
$$;
COMMENT ON FUNCTION scd_internal.protect_flows IS
    'lets only the owner of a table change its flows, and never in another role''s name';

CREATE TRIGGER protect BEFORE INSERT OR UPDATE OR DELETE ON scd_internal.flows
    FOR EACH ROW EXECUTE FUNCTION scd_internal.protect_flows();

CREATE FUNCTION scd_internal.current_role_id() RETURNS regrole
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT oid FROM pg_roles WHERE rolname = current_user
$$;
COMMENT ON FUNCTION scd_internal.current_role_id IS 'the role whose rights are in use';

CREATE FUNCTION scd_internal.flow_named(flow_name text) RETURNS scd_internal.flows
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    flow scd_internal.flows;
BEGIN
    PERFORM scd_internal.require_argument('name', flow_name IS NOT NULL);
    SELECT * INTO flow FROM scd_internal.flows WHERE name = flow_name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'flow "%" does not exist', flow_name
            USING ERRCODE = 'undefined_object', HINT = 'The view scd_flows lists the flows.';
    END IF;
    RETURN scd_internal.with_private_options(flow);
END
$$;
COMMENT ON FUNCTION scd_internal.flow_named IS 'the catalog row of a flow, or 42704';

-- Not even a superuser: a flow's conditions and views are another role's code.
CREATE FUNCTION scd_internal.own_flow(flow_name text) RETURNS scd_internal.flows
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    flow scd_internal.flows := scd_internal.flow_named(flow_name);
BEGIN
    IF flow.owner <> scd_internal.current_role_id() THEN
        RAISE EXCEPTION 'flow "%" belongs to role %', flow_name, flow.owner
            USING ERRCODE = 'insufficient_privilege', DETAIL = 'A flow runs only as the role that made it.',
                  HINT = 'Use SET ROLE. If that role no longer owns the target, '
                         'take the flow over with scd_alter_flow.';
    END IF;
    RETURN flow;
END
$$;
COMMENT ON FUNCTION scd_internal.own_flow IS 'like flow_named, but 42501 for a flow of another role';

CREATE FUNCTION scd_internal.loads_facts(flow scd_internal.flows) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT NOT EXISTS (SELECT FROM scd_internal.dimensions WHERE dimension = flow.target)
$$;
COMMENT ON FUNCTION scd_internal.loads_facts IS 'whether the target of a flow is anything but a dimension';

CREATE FUNCTION scd_internal.flow_source_name(flow scd_internal.flows) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT quote_ident(schema) || '.' || quote_ident(relation) FROM unnest(flow.source_names) WITH ORDINALITY
    ORDER BY CASE WHEN EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                               WHERE n.nspname = schema AND c.relname = relation) THEN ordinality END,
             ordinality DESC
    LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.flow_source_name IS 'the qualified name under which a flow looks for its source';

CREATE FUNCTION scd_internal.flow_source(flow scd_internal.flows) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source_name text := scd_internal.flow_source_name(flow);
BEGIN
    IF flow.options ? 'file' THEN
        RETURN NULL;
    ELSIF to_regclass(source_name) IS NULL THEN
        RAISE EXCEPTION 'source % does not exist', source_name
            USING ERRCODE = 'undefined_table',
                  HINT = 'Create it again, or give the flow another source with scd_alter_flow.';
    END IF;
    -- Parsing locks the relation, after waiting out a swap that is under way.
    PERFORM scd_internal.describe_query('SELECT FROM ' || source_name);
    RETURN source_name::regclass;
END
$$;
COMMENT ON FUNCTION scd_internal.flow_source IS
    'finds the source of a flow by its name, and keeps it from being swapped until commit; NULL for files';
