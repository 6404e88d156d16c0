-- This file follows all layers.

-- Event triggers call these in every role's DDL, so default privileges must not withhold them.
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA scd_internal TO PUBLIC;

-- Only once in a view's life: an update must not undo an administrator's REVOKE.
DO $$
DECLARE
    view pg_catalog.regclass;
BEGIN
    FOREACH view IN ARRAY '{scd_flows,scd_runs,scd_status}'::pg_catalog.regclass[] LOOP
        IF NOT EXISTS (SELECT FROM pg_catalog.pg_init_privs
                       WHERE objoid = view::pg_catalog.oid AND classoid = 'pg_catalog.pg_class'::pg_catalog.regclass::pg_catalog.oid) THEN
            EXECUTE pg_catalog.format('GRANT SELECT ON %s TO PUBLIC', view);
        END IF;
    END LOOP;
END
$$;
