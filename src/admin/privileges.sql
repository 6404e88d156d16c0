-- What holds whatever an administrator grants wholesale.

-- GRANT ALL ON ALL TABLES reaches the catalogs, and TRUNCATE would slip past their row triggers.
CREATE TRIGGER protect_all BEFORE TRUNCATE ON scd_dimensions EXECUTE FUNCTION scd_internal.protect_side_table();
CREATE TRIGGER protect_all BEFORE TRUNCATE ON scd_links EXECUTE FUNCTION scd_internal.protect_side_table();
CREATE TRIGGER protect_all BEFORE TRUNCATE ON scd_internal.flows EXECUTE FUNCTION scd_internal.protect_side_table();
CREATE TRIGGER protect_all BEFORE TRUNCATE ON scd_internal.unregistered EXECUTE FUNCTION scd_internal.protect_side_table();
CREATE TRIGGER protect BEFORE INSERT OR UPDATE OR DELETE ON scd_internal.unregistered FOR EACH ROW EXECUTE FUNCTION scd_internal.protect_catalog();

-- Test tools truncate every table of a schema, and a catalog can be one of them.
CREATE FUNCTION scd_internal.refuse_truncate() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF scd_internal.has_rows(TG_RELID) THEN
        RAISE EXCEPTION 'cannot truncate %, which holds the configuration of scd', TG_RELID::regclass
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = format('Leave this table out. To remove its rows, call %s.', TG_ARGV[0]);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.refuse_truncate IS 'keeps TRUNCATE from emptying a catalog';

CREATE TRIGGER refuse_truncate BEFORE TRUNCATE ON scd_dimensions EXECUTE FUNCTION scd_internal.refuse_truncate('scd_unregister');
CREATE TRIGGER refuse_truncate BEFORE TRUNCATE ON scd_links EXECUTE FUNCTION scd_internal.refuse_truncate('scd_unlink');
CREATE TRIGGER refuse_truncate BEFORE TRUNCATE ON scd_internal.flows EXECUTE FUNCTION scd_internal.refuse_truncate('scd_drop_flow');

ALTER TABLE scd_dimensions ENABLE ALWAYS TRIGGER protect, ENABLE ALWAYS TRIGGER protect_all, ENABLE ALWAYS TRIGGER refuse_truncate;
ALTER TABLE scd_links ENABLE ALWAYS TRIGGER protect, ENABLE ALWAYS TRIGGER protect_all, ENABLE ALWAYS TRIGGER refuse_truncate;
ALTER TABLE scd_internal.flows ENABLE ALWAYS TRIGGER protect, ENABLE ALWAYS TRIGGER protect_all, ENABLE ALWAYS TRIGGER refuse_truncate;
ALTER TABLE scd_internal.unregistered ENABLE ALWAYS TRIGGER protect, ENABLE ALWAYS TRIGGER protect_all;
