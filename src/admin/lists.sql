-- The lists that say how each column is tracked.

CREATE FUNCTION scd_internal.listed_columns(d scd_internal.dimensions, list text, given text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text;
    names text[] := '{}';
BEGIN
    PERFORM scd_internal.require_elements(list, given);
    FOREACH name IN ARRAY coalesce(given, '{}') LOOP
        name := scd_internal.required_column(d.dimension, name);
        IF scd_internal.column_role(d, name) IS NOT NULL OR d.derived ? name THEN
            RAISE EXCEPTION 'column "%" cannot be listed in %', name, list
                USING ERRCODE = 'invalid_parameter_value',
                      DETAIL = format('It is already a %s column.', coalesce(scd_internal.column_role(d, name), 'derived')),
                      HINT = format('Leave it out of %s.', list);
        ELSIF name = ANY (scd_internal.generated_columns(d.dimension)) THEN
            RAISE EXCEPTION 'column "%" cannot be listed in %', name, list
                USING ERRCODE = 'invalid_parameter_value',
                      DETAIL = 'It is GENERATED ALWAYS, so loads cannot write it.',
                      HINT = 'List another column, or make this one a plain column.';
        ELSIF name = ANY (names) THEN
            RAISE EXCEPTION 'column "%" appears twice in %', name, list USING ERRCODE = 'invalid_parameter_value';
        END IF;
        names := names || name;
    END LOOP;
    RETURN names;
END
$$;
COMMENT ON FUNCTION scd_internal.listed_columns IS 'the exact names of the columns in a list argument, checked';

-- type1_all is a part of type1, so a column may be given in both.
CREATE FUNCTION scd_internal.with_lists(
    d scd_internal.dimensions, to_type1 text[] = NULL, to_type2 text[] = NULL, to_type0 text[] = NULL, to_type1_all text[] = NULL)
RETURNS scd_internal.dimensions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    not_values text[] := scd_internal.structural_columns(d) || scd_internal.generated_columns(d.dimension) || scd_internal.linked_columns(d.dimension);
    twice record;
BEGIN
    to_type0 := scd_internal.listed_columns(d, 'type0', to_type0);
    to_type1_all := scd_internal.listed_columns(d, 'type1_all', to_type1_all);
    to_type1 := scd_internal.listed_columns(d, 'type1', to_type1);
    to_type2 := scd_internal.listed_columns(d, 'type2', to_type2);
    SELECT name, min(list) AS one, max(list) AS other INTO twice
    FROM (VALUES ('type0', to_type0), ('type1', to_type1), ('type1_all', to_type1_all), ('type2', to_type2)) given(list, names),
         unnest(names) name
    GROUP BY name HAVING count(DISTINCT left(list, 5)) > 1;
    IF FOUND THEN
        RAISE EXCEPTION 'column "%" is listed in both % and %', twice.name, twice.one, twice.other
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = CASE twice.one WHEN 'type0' THEN 'List it in type0 only to keep its first value.'
                                        ELSE 'List it in type2 to keep its history, or in type1 to overwrite it.' END;
    ELSIF d.scd_type = 1 AND to_type2 <> '{}' THEN
        RAISE EXCEPTION 'a type 1 dimension cannot have type2 columns'
            USING ERRCODE = 'invalid_parameter_value',
                  HINT = format('To keep the history of %s, register with scd_type => 2.', scd_internal.quoted(to_type2));
    END IF;

    SELECT coalesce(array_agg(name ORDER BY number) FILTER (WHERE list = 'type0'), '{}'),
           coalesce(array_agg(name ORDER BY number) FILTER (WHERE list IN ('type1', 'type1_all')), '{}'),
           coalesce(array_agg(name ORDER BY number) FILTER (WHERE list = 'type1_all'), '{}'),
           coalesce(array_agg(name ORDER BY number) FILTER (WHERE list = 'type2'), '{}')
    INTO d.type0, d.type1, d.type1_all, d.type2
    FROM scd_internal.columns(d.dimension),
         LATERAL (SELECT CASE WHEN name = ANY (to_type0) THEN 'type0' WHEN name = ANY (to_type1_all) THEN 'type1_all'
                              WHEN name = ANY (to_type1) THEN 'type1' WHEN name = ANY (to_type2) THEN 'type2'
                              WHEN name = ANY (d.type0) THEN 'type0' WHEN name = ANY (d.type1_all) THEN 'type1_all'
                              WHEN name = ANY (d.type1) THEN 'type1' WHEN name = ANY (d.type2) THEN 'type2'
                              ELSE d.added_columns END) chosen(list)
    WHERE name <> ALL (not_values) AND NOT d.derived ? name;
    RETURN d;
END
$$;
COMMENT ON FUNCTION scd_internal.with_lists IS 'a configuration with these columns moved, and unlisted ones placed by added_columns';
