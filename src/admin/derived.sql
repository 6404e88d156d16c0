-- Configuring derived columns. The catalog holds {"column": "kind"} or {"column": {"kind": "source"}}.

CREATE FUNCTION scd_internal.derived_entry(d scd_internal.dimensions, name text, given jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    asked record;
    known record;
BEGIN
    SELECT *, count(*) OVER () AS entries INTO asked FROM scd_internal.derived_columns(jsonb_build_object(name, given));
    SELECT * INTO known FROM scd_internal.derived_kinds() WHERE kind = lower(asked.kind);
    IF NOT FOUND OR asked.entries <> 1 OR (known.types IS NULL) <> (asked.source IS NOT NULL) THEN
        RAISE EXCEPTION 'invalid value for derived column "%": %', name, given USING ERRCODE = 'invalid_parameter_value',
            HINT = (SELECT format('Valid values are %s.', string_agg(format(CASE WHEN types IS NULL THEN '{"%s": "column"}' ELSE '"%s"' END, kind), ', '))
                    FROM scd_internal.derived_kinds());
    ELSIF known.needs_history AND d.scd_type = 1 THEN
        RAISE EXCEPTION 'a type 1 dimension cannot have a derived column of kind "%"', known.kind
            USING ERRCODE = 'feature_not_supported', HINT = format('Leave "%s" out of derived, or register with scd_type => 2.', name);
    END IF;
    RETURN CASE WHEN asked.source IS NULL THEN to_jsonb(known.kind)
                ELSE jsonb_build_object(known.kind, scd_internal.required_column(d.dimension, asked.source)) END;
END
$$;
COMMENT ON FUNCTION scd_internal.derived_entry IS 'what one derived column is to hold, checked and in its standard spelling';

CREATE FUNCTION scd_internal.with_derived(d scd_internal.dimensions, given jsonb) RETURNS scd_internal.dimensions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text;
    entry jsonb;
    culprit record;
BEGIN
    IF jsonb_typeof(given) <> 'object' THEN
        RAISE EXCEPTION 'derived must be a JSON object' USING ERRCODE = 'invalid_parameter_value',
            HINT = 'Give each column its kind, as in {"version_no": "version", "old_region": {"previous": "region"}}.';
    END IF;
    FOR name, entry IN SELECT * FROM jsonb_each(given) LOOP
        name := scd_internal.column_to_be(d.dimension, 'derived', name);
        IF name = ANY (scd_internal.structural_columns(d)) THEN
            RAISE EXCEPTION 'column "%" cannot be derived', name USING ERRCODE = 'invalid_parameter_value',
                DETAIL = format('It is already a %s column.', scd_internal.column_role(d, name)), HINT = 'Leave it out of derived.';
        END IF;
        d.derived := CASE entry WHEN 'null' THEN d.derived - name
                                ELSE d.derived || jsonb_build_object(name, scd_internal.derived_entry(d, name, entry)) END;
    END LOOP;

    SELECT c.kind, scd_internal.quoted(array_agg(c.name)) AS names INTO culprit FROM scd_internal.derived_columns(d.derived) c
    WHERE source IS NULL GROUP BY kind HAVING count(*) > 1;
    IF FOUND THEN
        RAISE EXCEPTION 'only one derived column can hold "%"', culprit.kind USING ERRCODE = 'invalid_parameter_value',
            HINT = format('Keep one of %s. In scd_alter, null ends a derivation.', culprit.names);
    END IF;
    SELECT * INTO culprit FROM scd_internal.derived_columns(d.derived)
    WHERE d.derived ? source OR source = ANY (scd_internal.structural_columns(d) || scd_internal.generated_columns(d.dimension));
    IF FOUND THEN
        RAISE EXCEPTION 'column "%" cannot be derived from column "%"', culprit.name, culprit.source
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = 'Name a column that holds a value of its own: no key, period, derived or generated column.';
    END IF;
    RETURN d;
END
$$;
COMMENT ON FUNCTION scd_internal.with_derived IS 'a configuration with these derived columns added, and those given as null taken out';

-- A "previous" column starts null, which a domain might forbid.
CREATE FUNCTION scd_internal.derived_types(d scd_internal.dimensions)
RETURNS TABLE (name text, kind text, source text, types regtype[], typmod integer, definition text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.name, kind, source,
           coalesce(types, ARRAY[base] || CASE kind WHEN 'current' THEN ARRAY[origin.type] END), origin.typmod,
           CASE WHEN origin.type = base OR kind = 'current' THEN origin.definition ELSE coalesce(types[1], base)::text END
    FROM scd_internal.derived_columns(d.derived) c JOIN scd_internal.derived_kinds() USING (kind)
    LEFT JOIN scd_internal.columns(d.dimension) origin ON origin.name = source
    LEFT JOIN scd_internal.type_under_domains(origin.type) base ON true
$$;
COMMENT ON FUNCTION scd_internal.derived_types IS 'the types that each derived column may have, and how a missing one is defined';

CREATE FUNCTION scd_internal.require_derived_types(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c record;
BEGIN
    FOR c IN SELECT wanted.*, stored.type, stored.typmod AS stored_typmod, not_null, is_computed
             FROM scd_internal.derived_types(d) wanted JOIN scd_internal.columns(d.dimension) stored USING (name)
    LOOP
        IF c.type <> ALL (c.types) OR c.stored_typmod NOT IN (-1, c.typmod) THEN
            RAISE EXCEPTION 'derived column "%" of % must have type %', c.name, d.dimension, split_part(c.definition, ' COLLATE ', 1)
                USING ERRCODE = 'datatype_mismatch', DETAIL = format('Type %s does not serve.', format_type(c.type, c.stored_typmod)),
                      HINT = coalesce('Give it the type of "' || c.source || '"; one ALTER TABLE can change both.',
                                      format('The types that hold "%s" are %s.', c.kind, array_to_string(c.types, ', ')));
        ELSIF c.is_computed OR c.not_null AND c.kind IN ('previous', 'closed_by') THEN
            RAISE EXCEPTION 'derived column "%" of % must not be %', c.name, d.dimension, CASE WHEN c.is_computed THEN 'generated' ELSE 'NOT NULL' END
                USING ERRCODE = 'invalid_table_definition',
                      HINT = format('Run ALTER TABLE %s ALTER %I DROP %s.', d.dimension, c.name,
                                    CASE WHEN c.is_computed THEN 'EXPRESSION' ELSE 'NOT NULL' END);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION scd_internal.require_derived_types IS 'refuses a derived column that cannot hold its values';

CREATE FUNCTION scd_internal.complete_derived(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class := (SELECT c FROM pg_class c WHERE oid = d.dimension);
    entity text := scd_internal.derived_column(d, 'entity');
    additions text;
    sequence text;
BEGIN
    PERFORM scd_internal.require_derived_types(d);
    SELECT string_agg(format('ADD %I %s %s', name, definition, CASE kind WHEN 'inferred' THEN 'NOT NULL DEFAULT false' END),
                      ', ' ORDER BY kind = 'closed_by', name)
    INTO additions FROM scd_internal.derived_types(d) WHERE name NOT IN (SELECT name FROM scd_internal.columns(d.dimension));
    IF additions IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', d.dimension, additions);
    END IF;
    IF entity IS NOT NULL AND pg_get_serial_sequence(d.dimension::text, entity) IS NULL THEN
        sequence := format('%s.%I', class.relnamespace::regnamespace, scd_internal.free_name(d.dimension, 'entity'));
        EXECUTE format('CREATE SEQUENCE %1$s; ALTER SEQUENCE %1$s OWNER TO %2$s; ALTER SEQUENCE %1$s OWNED BY %3$s.%4$I',
                       sequence, class.relowner::regrole, d.dimension, entity);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.complete_derived IS 'adds the derived columns that a table lacks, and the sequence of its entity numbers';

-- A column that describes a write stays as it is until scd writes the row. But the marks tell who is inferred.
CREATE FUNCTION scd_internal.derivations(d scd_internal.dimensions) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(name, derivation), '{}') FROM (
        SELECT name, concat(kind, ' ', source) FROM scd_internal.derived_columns(d.derived)
        JOIN scd_internal.derived_kinds() USING (kind) WHERE NOT describes_write OR kind = 'inferred'
        UNION ALL SELECT unnest(d.type0), 'type0' WHERE d.scd_type = 2
        UNION ALL SELECT unnest(d.type1_all), 'type1_all' WHERE d.scd_type = 2) worked_out(name, derivation)
$$;
COMMENT ON FUNCTION scd_internal.derivations IS 'the columns whose values follow from the stored rows, and how';

CREATE FUNCTION scd_internal.fill_derived(d scd_internal.dimensions, filled jsonb = '{}') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A restore finds by this revision that it brings back rows from before.
    has_past boolean := scd_internal.last_revision_drawn(d) IS NOT NULL;
BEGIN
    IF NOT filled @> scd_internal.derivations(d) THEN
        PERFORM scd_internal.derive_all(d.dimension) WHERE has_past OR scd_internal.has_rows(d.dimension);
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.fill_derived IS 'brings the stored rows in line with the derivations, unless these are all among the filled ones';

CREATE FUNCTION scd_internal.mend_derived(d scd_internal.dimensions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF scd_internal.derivations(d) <> '{}' THEN
        PERFORM scd_internal.advance_surrogate(d), scd_internal.derive_all(d.dimension) FROM scd_internal.misderived(d.dimension) LIMIT 1;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.mend_derived IS 'derives afresh, as a revision, if a stored value is wrong';

CREATE FUNCTION scd_internal.require_derived_values(d scd_internal.dimensions) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_internal.mend_derived(d);
    SELECT scd_internal.fail('23505', format('key (%s) of dimension %s would share its entity number', business_key, d.dimension), detail, hint)
    FROM scd_internal.shared_entities(d) WHERE NOT scd_internal.is_sharded(d.dimension)
$$;
COMMENT ON FUNCTION scd_internal.require_derived_values IS 'mends the derived values after DDL, or refuses what no derivation can mend';
