-- scd_suggest for a table that holds a history already: the call of scd_register that fits it.

CREATE FUNCTION scd_internal.period_pair(columns scd_internal.column_profile[],
                                         OUT valid_from text, OUT valid_to text, OUT is_unmistakable boolean)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH timed AS (
        SELECT * FROM unnest(columns) WHERE base = ANY ('{timestamptz,timestamp,date}'::regtype[]))
    SELECT opening.name, closing.name, technical
    FROM timed opening JOIN timed closing USING (base),
         LATERAL (SELECT opening.words ~ '(^|_)(valid|row|record|scd|version)_' OR opening.name ~ '^__') named(technical)
    WHERE opening.words ~ '(^|_)(from|start|begin|since|effective|eff)(_|$)' AND opening.words !~ '(^|_)(to|end|until|thru|through)(_|$)'
      AND closing.words ~ '(^|_)(to|end|until|thru|through|expiry|expires|expiration|exp)(_|$)'
    ORDER BY technical DESC, abs(closing.ordinal - opening.ordinal), opening.ordinal LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.period_pair IS 'the two columns that are named like the ends of a period';

-- The flag must agree with the periods, or it is an attribute that happens to be called "active".
CREATE FUNCTION scd_internal.with_likely_flag(d scd_internal.dimensions, columns scd_internal.column_profile[])
RETURNS scd_internal.dimensions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c scd_internal.column_profile;
    flagged scd_internal.dimensions := d;
    agrees boolean;
BEGIN
    FOR c IN SELECT * FROM unnest(columns)
             WHERE words ~ '(^|_)(curr?|current|active|latest)(_(flag|flg|fl|ind|indicator|row|record|rec|version|yn))*$'
             ORDER BY words !~ 'cur', ordinal
    LOOP
        flagged.is_current := c.name;
        flagged.flag_values := scd_internal.yes_and_no(c);
        CONTINUE WHEN c.category <> 'B' AND flagged.flag_values IS NULL;
        EXECUTE format('SELECT coalesce(avg(((%s IS TRUE) = %s)::integer) > %s, true) FROM (SELECT * FROM %s LIMIT 30000) sample',
                       scd_internal.flag_test(flagged), scd_internal.open_test(d),
                       CASE WHEN c.words ~ 'cur' THEN 0.5 ELSE 0.99 END, d.dimension) INTO agrees;
        IF agrees THEN
            RETURN flagged;
        END IF;
    END LOOP;
    RETURN d;
END
$$;
COMMENT ON FUNCTION scd_internal.with_likely_flag IS 'a configuration with the column that marks open versions, if there is one';

CREATE FUNCTION scd_internal.likely_history(source regclass, columns scd_internal.column_profile[]) RETURNS scd_internal.dimensions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    d scd_internal.dimensions := scd_internal.default_row('scd_dimensions', NULL::scd_internal.dimensions);
    pair record;
    class pg_class := (SELECT c FROM pg_class c WHERE oid = source);
BEGIN
    SELECT * INTO pair FROM scd_internal.period_pair(columns);
    IF pair.valid_from IS NULL OR class.relkind NOT IN ('r', 'p') OR scd_internal.is_registered(source) THEN
        RETURN NULL;
    END IF;
    SELECT source, 2, pair.valid_from, pair.valid_to, timestamptz 'epoch', 'none', current_setting('timezone')
    INTO d.dimension, d.scd_type, d.valid_from, d.valid_to, d.initial_from, d.surrogate, d.time_zone;
    d.period_type := scd_internal.period_type_of(d);
    d.grain := (scd_internal.possible_grains(d))[1];
    EXECUTE format('SELECT %s FROM %s WHERE %3$I > now() + interval ''10 years'' GROUP BY %3$I ORDER BY count(*) DESC, 1 LIMIT 1',
                   format(CASE d.period_type WHEN 'timestamptz' THEN '%I' ELSE '%I::timestamp AT TIME ZONE ''UTC''' END, d.valid_to),
                   source, d.valid_to) INTO d.open_end;
    d := scd_internal.with_likely_flag(d, columns);
    -- A start and an end alone could be those of a contract.
    IF pair.is_unmistakable OR d.is_current IS NOT NULL
       OR scd_internal.words_of(class.relname) ~ '(^|_)(dim|dimension|hist|history|scd2?|snapshot|versions)(_|$)'
       OR (scd_internal.suggest_periods(source, columns, '{}')).is_chain THEN
        RETURN d;
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION scd_internal.likely_history IS 'the period and flag of a table that looks like a history and is not registered; else NULL';

CREATE FUNCTION scd_internal.likely_surrogate(source regclass, columns scd_internal.column_profile[],
                                              OUT name text, OUT kind text, OUT remark text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.name, CASE WHEN NOT is_integer THEN 'default' END,
           CASE WHEN c.is_serial OR stored.has_default THEN format('Surrogate key: %I, which its default fills.', c.name)
                ELSE format('QUESTION: what gives a new version its %I? Give that column an identity or a default first.', c.name) END
    FROM unnest(columns) c JOIN scd_internal.columns(source) stored USING (name),
         LATERAL (SELECT c.base = ANY ('{int2,int4,int8}'::regtype[]),
                         EXISTS (SELECT FROM pg_index WHERE indrelid = source AND indisunique AND indpred IS NULL
                                   AND indnkeyatts = 1 AND indkey[0] = c.ordinal)) known(is_integer, is_unique)
    WHERE (is_unique OR c.is_serial AND c.distinct_values = c.sampled) AND c.words <> 'dbt_scd_id'
    ORDER BY NOT is_unique, NOT (c.is_serial OR stored.has_default), c.ordinal LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.likely_surrogate IS 'the column that tells all the versions of a history apart';

CREATE FUNCTION scd_internal.likely_derived(columns scd_internal.column_profile[], taken text[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_object_agg(name, meaning) FROM (
        SELECT name, '"version"'::jsonb FROM unnest(columns)
        WHERE words ~ '^((row|record|scd)_)?version(_(no|nr|num|number))?$' AND base = ANY ('{int2,int4,int8}'::regtype[])
        UNION ALL
        SELECT c.name, jsonb_build_object(CASE WHEN c.words ~ '^cur' THEN 'current' ELSE 'previous' END, origin.name)
        FROM unnest(columns) c
        JOIN unnest(columns) origin ON origin.words = substring(c.words FROM '^(?:previous|prev|prior|current|curr)_(.+)$')
        WHERE origin.type_sql = c.type_sql AND origin.name <> ALL (taken)
    ) derived(name, meaning) WHERE name <> ALL (taken)
$$;
COMMENT ON FUNCTION scd_internal.likely_derived IS 'the argument "derived" for the columns that are named like ones that scd works out';

CREATE FUNCTION scd_internal.history_arguments(d scd_internal.dimensions) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(format(E'%L, %L,\n    valid_from => %L, valid_to => %L, is_current => %L',
                         d.dimension, coalesce(d.business_key, '{KEY_COLUMN}'), d.valid_from, d.valid_to, d.is_current),
                  ', flag_values => ' || quote_literal(d.flag_values),
                  E',\n    open_end => ' || nullif(split_part(scd_internal.setting_literal(d, d.open_end), '::', 1), 'NULL'),
                  CASE WHEN d.inclusive_end THEN format(E',\n    inclusive_end => true, grain => %L', d.grain) END,
                  E',\n    time_zone => ' || quote_literal(nullif(d.time_zone, 'UTC')))
$$;
COMMENT ON FUNCTION scd_internal.history_arguments IS 'the arguments that scd_register and scd_inspect share';

CREATE FUNCTION scd_internal.history_script(d scd_internal.dimensions, columns scd_internal.column_profile[], prefix text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    surrogate record;
    taken text[];
    derived jsonb;
    of_dbt text[] := ARRAY(SELECT name FROM unnest(columns) WHERE words IN ('dbt_scd_id', 'dbt_updated_at'));
    open_rows scd_internal.column_profile[];
    key record;
    inclusive_grain text;
    problems bigint;
    statement text;
BEGIN
    SELECT * INTO surrogate FROM scd_internal.likely_surrogate(d.dimension, columns);
    taken := array_remove(ARRAY[d.valid_from, d.valid_to, d.is_current, surrogate.name], NULL);
    derived := scd_internal.likely_derived(columns, taken);
    taken := taken || ARRAY(SELECT jsonb_object_keys(derived)) || of_dbt;
    open_rows := scd_internal.profile(d.dimension, scd_internal.open_test(d), taken);
    key := scd_internal.suggest_key(d.dimension, open_rows, NULL, NULL);
    -- In a damaged history the key repeats even among the open rows.
    IF key.names IS NULL THEN
        key := scd_internal.suggest_key(d.dimension, open_rows, d.valid_from, NULL);
    END IF;
    d.business_key := key.names;
    IF key.names IS NOT NULL THEN
        inclusive_grain := scd_internal.inclusive_grain(d);
        d.inclusive_end := inclusive_grain IS NOT NULL;
        d.grain := coalesce(inclusive_grain, d.grain);
        SELECT count(*) INTO problems FROM scd_internal.row_problems(d, d.dimension, errors_only => false) WHERE severity = 'error';
    END IF;

    statement := concat(
        format('SELECT %sscd_register(%s', prefix, scd_internal.history_arguments(d)),
        E',\n    ' || coalesce('surrogate_key => ' || quote_literal(surrogate.name), 'surrogate => ''none'''),
        ', surrogate => ' || quote_literal(surrogate.kind),
        E',\n    derived => ' || quote_literal(derived),
        (SELECT E',\n    type1 => ' || quote_literal(array_agg(name ORDER BY ordinal))
         FROM unnest(columns) c, scd_internal.suggest_tracking(c) tracking
         WHERE tracking.scd_type = 1 AND name <> ALL (taken || key.names || scd_internal.generated_columns(d.dimension))),
        ');');
    RETURN scd_internal.script(d.dimension, statement, key.names IS NOT NULL,
        format(E'%s holds a history already, and this registers it as it is.\n'
               'To load a new dimension from it instead, give that a name as the second argument.', d.dimension),
        key.remark,
        CASE WHEN d.inclusive_end THEN format('Ends: inclusive, since most versions end one %s before the next starts.', d.grain)
             WHEN d.period_type = 'date' THEN 'Ends: exclusive. If a version is still valid on its last day, add inclusive_end => true.' END,
        CASE WHEN d.period_type <> 'timestamptz'
             THEN format('QUESTION: are the periods in the time of %s, as this session is? If not, set time_zone.', d.time_zone) END,
        surrogate.remark,
        CASE WHEN of_dbt <> '{}' THEN format('QUESTION: does dbt still write this table? Then use the dbt package, which maintains %s.',
                                             scd_internal.quoted(of_dbt)) END,
        'Columns in type1 are overwritten, and all others keep history. scd_alter moves a column later.',
        CASE WHEN problems > 0 THEN format(E'QUESTION: the rows have %s problem(s). May scd mend them? Then add repair => true. This lists them:\n'
                                           'SELECT * FROM %sscd_inspect(%s);', problems, prefix, scd_internal.history_arguments(d)) END);
END
$$;
COMMENT ON FUNCTION scd_internal.history_script IS 'the script that registers a history table, given its period and flag';
