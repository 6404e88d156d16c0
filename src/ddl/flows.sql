-- Keeping flows in step with renames and drops. As definer, since a source may be another role's.
--
-- A flow keeps the name that its source was given under, and adds each that it is renamed to. A
-- swapped source is then found under an earlier name, and a renamed one under the last.

CREATE FUNCTION scd_internal.follow_source_move(moved regclass, former_schema name, former_name name) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE scd_internal.flows
    SET source_names = CASE WHEN array_position(source_names, present) <= array_position(source_names, former)
                            THEN source_names[:array_position(source_names, present)]
                            ELSE source_names[:array_position(source_names, former)] || present END
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
         LATERAL (SELECT (coalesce(former_schema, n.nspname),
                          coalesce(former_name, c.relname))::scd_internal.qualified_name,
                         (n.nspname, c.relname)::scd_internal.qualified_name) names(former, present)
    WHERE c.oid = moved AND former = ANY (source_names)
$$;
COMMENT ON FUNCTION scd_internal.follow_source_move IS 'notes the new name of a relation in the flows that read it';

-- No "rename" is added for it, which would fail once the source is made anew with the new name.
CREATE FUNCTION scd_internal.warn_of_parted_columns(renamed regclass, former text, present text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parted record;
BEGIN
    FOR parted IN
        SELECT f.name, other, c.name AS namesake, target = renamed AS is_target
        FROM scd_internal.flows f, to_regclass(scd_internal.flow_source_name(f)) source,
             LATERAL (SELECT CASE renamed WHEN target THEN source WHEN source THEN target END) sides(other), scd_internal.columns(other) c
        WHERE lower(c.name) = lower(former) AND NOT options ? 'json_column'
          AND NOT EXISTS (SELECT FROM scd_internal.dimensions d
                          WHERE d.dimension = target AND lower(former) IN (lower(d.valid_from), lower(d.valid_to)))
          AND lower(present) NOT IN (SELECT lower(name) FROM scd_internal.columns(other))
          AND NOT EXISTS (SELECT FROM jsonb_path_query(options, 'strict $.rename.keyvalue()', silent => true) entry
                          WHERE lower(former) IN (lower(entry ->> 'key'), lower(entry ->> 'value')))
        ORDER BY f.name
    LOOP
        RAISE WARNING 'flow "%" no longer matches column "%" of % with "%" of %', parted.name, present, renamed, parted.namesake, parted.other
            USING HINT = format('Rename that column too, or give the flow the option "rename": %s.',
                                CASE WHEN parted.is_target THEN jsonb_build_object(parted.namesake, present)
                                     ELSE jsonb_build_object(present, parted.namesake) END);
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.warn_of_parted_columns IS 'warns of the flows that matched a renamed column by its former name';

CREATE FUNCTION scd_internal.rename_in_flows() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ddl record;
BEGIN
    FOR ddl IN SELECT c.classid, c.objid, former.*
               FROM pg_event_trigger_ddl_commands() c, scd_internal.moved_from(c.command) former
               WHERE num_nonnulls(former.schema, former.relation) > 0
    LOOP
        IF ddl.classid = 'pg_class'::regclass THEN
            PERFORM scd_internal.follow_source_move(ddl.objid, ddl.schema, ddl.relation);
        ELSIF ddl.classid = 'pg_namespace'::regclass THEN
            PERFORM scd_internal.follow_source_move(c.oid, ddl.schema, NULL) FROM pg_class c
            WHERE c.relnamespace = ddl.objid
              AND c.relname IN (SELECT n.relation FROM scd_internal.flows, unnest(source_names) n);
        END IF;
    END LOOP;
    PERFORM scd_internal.keep_fact_checkpoint(name) FROM scd_internal.flows f
    WHERE cardinality(source_names) > 1
      AND NOT EXISTS (SELECT FROM scd_internal.fact_sources WHERE (fact, source) = (target, scd_internal.flow_source_name(f)) AND checkpoint IS NOT NULL);
    PERFORM scd_internal.warn_of_parted_columns(relation, former, present) FROM scd_internal.renamed_columns();
    UPDATE scd_internal.flows f
    SET checkpoint_column = CASE checkpoint_column WHEN former THEN present ELSE checkpoint_column END,
        options = scd_internal.options_after_rename(options, relation, former, present)
    FROM scd_internal.renamed_columns() WHERE to_regclass(scd_internal.flow_source_name(f)) = relation;
    UPDATE scd_internal.flows f
    SET options = scd_internal.options_after_target_rename((scd_internal.with_private_options(f)).options, target, former, present)
    FROM scd_internal.renamed_columns() WHERE target = relation AND options ?| '{scope,backfill,rename}';
END
$$;
COMMENT ON FUNCTION scd_internal.rename_in_flows IS 'follows the renames of sources, their schemas and their columns, and of the columns of targets';

CREATE FUNCTION scd_internal.drop_from_flows() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped record;
BEGIN
    FOR dropped IN DELETE FROM scd_internal.flows f USING pg_event_trigger_dropped_objects() o
                   WHERE o.classid = 'pg_class'::regclass AND o.objsubid = 0 AND o.objid = f.target
                   RETURNING f.name, f.owner
    LOOP
        UPDATE scd_internal.flows SET after = array_remove(after, dropped.name) WHERE dropped.name = ANY (after);
        PERFORM scd_internal.remove_jobs(dropped.name, dropped.owner);
    END LOOP;

    -- A flow whose source was dropped must not fall back on one that was swapped out earlier.
    UPDATE scd_internal.flows SET source_names = source_names[:array_position(source_names, gone)]
    FROM pg_event_trigger_dropped_objects() o,
         LATERAL (SELECT (o.schema_name, o.object_name)::scd_internal.qualified_name) names(gone)
    WHERE o.classid = 'pg_class'::regclass AND o.objsubid = 0
      AND array_position(source_names, gone) < cardinality(source_names);
END
$$;
COMMENT ON FUNCTION scd_internal.drop_from_flows IS 'removes the flows of dropped tables, and their schedules';
