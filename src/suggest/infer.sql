-- The choices of scd_suggest, each with the remark that explains it or asks about it.

CREATE FUNCTION scd_internal.suggest_time(columns scd_internal.column_profile[],
                                          OUT name text, OUT of_events boolean, OUT formats jsonb, OUT remark text)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    when_word constant text := '(at|on|date|time|ts|timestamp|datetime)';
    best record;
BEGIN
    SELECT c.*, pattern.is_event INTO best
    FROM unnest(columns) c JOIN (VALUES
            (0, true, 'snapshot_?' || when_word),
            (1, false, format('((row|record|date)_)?(last_?)?(updated?|modified|changed?)(_?%s)?', when_word)),
            (2, false, 'effective(_?(at|on|from|date|time))?|valid_from|as_of(_date)?|mtime|system_?modstamp'),
            (3, true, format('(event|observed|occurred|recorded)_?%s|at|t|ts|time|timestamp', when_word))
         ) pattern(rank, is_event, expression) ON c.words ~ format('^(%s)$', pattern.expression)
    WHERE c.base = ANY ('{timestamptz,timestamp,date}'::regtype[]) OR c.category = 'S'
    ORDER BY c.past_times = c.sampled OR c.time_format IS NOT NULL DESC, pattern.rank, c.ordinal LIMIT 1;

    IF NOT FOUND THEN
        remark := E'QUESTION: does a column say when a row changed? If so, give it as effective => ''...''.\n'
                  'Until then a version starts at the time of the load that sees it.';
    ELSIF best.past_times < best.sampled AND best.time_format IS NULL THEN
        remark := format(E'QUESTION: does %I say when a row changed? It is not used, because %s of %s sampled rows\n'
                         'hold no ISO time in the past there. Mend them or give formats, then add effective => %1$L.',
                         best.name, best.sampled - best.past_times, best.sampled);
    ELSE
        name := best.name;
        of_events := best.is_event;
        formats := nullif(jsonb_strip_nulls(jsonb_build_object(name, best.time_format)), '{}');
        remark := format('Time: %I, by its name and its values. A version starts at that time.', name);
        IF best.base <> 'timestamptz'::regtype THEN
            remark := remark || E'\nA time without a zone is read as UTC, unless scd_register is given a time_zone.';
        END IF;
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.suggest_time IS 'the column that says when a row changed, and why';

CREATE FUNCTION scd_internal.suggest_row_number(source regclass, columns scd_internal.column_profile[], of_events boolean)
RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.name FROM unnest(columns) c, pg_class
    WHERE pg_class.oid = source AND c.is_serial
      AND (c.words ~ '^(n|seq|sequence|offset|(event|change|log|row)_(id|no|number))$'
           OR c.words = 'id'
              AND (of_events OR scd_internal.words_of(relname) ~ '(^|_)(log|events|changes|history|updates|feed|cdc)$'))
    ORDER BY c.ordinal LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.suggest_row_number IS 'the column that only numbers the rows of a log, and so is no key';

CREATE FUNCTION scd_internal.declared_key(source regclass, columns scd_internal.column_profile[], not_keys text[],
                                          OUT names text[], OUT origin text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT k.names, CASE WHEN i.indisprimary THEN 'the primary key' ELSE 'a unique index' END
    FROM pg_index i,
         LATERAL (SELECT array_agg(c.name ORDER BY n) AS names, bool_and(c.filled = c.sampled) AS filled
                  FROM generate_series(0, i.indnkeyatts - 1) n JOIN unnest(columns) c ON c.ordinal = i.indkey[n]) k
    WHERE i.indrelid = source AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
      AND k.filled AND NOT k.names <@ not_keys
    ORDER BY i.indisprimary DESC, i.indnkeyatts, k.names LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.declared_key IS 'the columns of the best unique index of a source';

-- A column that repeats can be the key only where a time tells its rows apart.
CREATE FUNCTION scd_internal.guessed_key(source regclass, columns scd_internal.column_profile[], not_keys text[],
                                         has_time boolean, OUT names text[], OUT is_unique boolean, OUT reason text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT rule.names, rule.is_unique, rule.reason
    FROM (SELECT c.*, scd_internal.identified_by(c.words) AS entity, c.distinct_values = c.sampled AS is_unique,
                 c.ordinal = min(c.ordinal) OVER () AS is_first,
                 format('has %s distinct value(s) in %s sampled rows', c.distinct_values, c.sampled) AS spread
          FROM unnest(columns) c WHERE c.name <> ALL (not_keys)) c,
         (SELECT scd_internal.words_of(relname) FROM pg_class WHERE oid = source) s(words),
         LATERAL (VALUES
            (1, (c.words = 'id' OR c.entity <> '' AND strpos(s.words, c.entity) > 0) AND (c.is_unique OR has_time),
             ARRAY[c.name], c.is_unique, 'It is named as the source''s own key, and ' || c.spread),
            (2, c.is_unique AND c.entity IS NOT NULL, ARRAY[c.name], true, 'It is named like a key, and ' || c.spread),
            (3, cardinality(c.completes_key) > 1, c.completes_key, true,
             format('They are named like keys, and together unique in %s sampled rows', c.sampled)),
            (4, c.is_first AND (c.is_unique AND c.sampled > 1 OR c.entity IS NOT NULL AND has_time),
             ARRAY[c.name], c.is_unique, 'It comes first, and ' || c.spread)
         ) rule(rank, applies, names, is_unique, reason)
    WHERE rule.applies AND c.filled = c.sampled
      AND (c.category = 'S' OR c.base = ANY ('{int2,int4,int8,numeric,uuid}'::regtype[]))
    ORDER BY rule.rank, c.ordinal LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.guessed_key IS 'the likeliest key of a source without constraints';

CREATE FUNCTION scd_internal.suggest_key(source regclass, columns scd_internal.column_profile[], time_column text,
                                         row_number text, OUT names text[], OUT is_log boolean, OUT remark text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    not_keys text[] := array_remove(ARRAY[time_column, row_number], NULL);
    declared record;
    guessed record;
BEGIN
    SELECT * INTO declared FROM scd_internal.declared_key(source, columns, not_keys);
    SELECT * INTO guessed FROM scd_internal.guessed_key(source, columns, not_keys, time_column IS NOT NULL);
    IF declared.names IS NOT NULL THEN
        names := array_remove(array_remove(declared.names, time_column), row_number);
        is_log := names <> declared.names;
        remark := format('Key: %s, from %s%s.', scd_internal.quoted(names), declared.origin,
                         CASE WHEN is_log THEN ', less what orders the changes' END);
    ELSIF guessed.names IS NOT NULL THEN
        names := guessed.names;
        is_log := NOT guessed.is_unique OR row_number IS NOT NULL;
        remark := format(E'QUESTION: is the key (%s)? No constraint says so.\n%s.', scd_internal.quoted(names), guessed.reason);
    ELSE
        is_log := row_number IS NOT NULL;
        remark := E'QUESTION: which columns identify one entity? No constraint says, and no likely column is unique.\n'
                  'Put them in place of KEY_COLUMN and take the comment marks off the statements,\n'
                  'or add a primary key to the source and ask again.';
    END IF;
END
$$;
COMMENT ON FUNCTION scd_internal.suggest_key IS 'the business key, whether the source is a log of changes, and why';

CREATE FUNCTION scd_internal.suggest_deletes(columns scd_internal.column_profile[], key text[], is_log boolean,
                                             OUT name text, OUT condition text, OUT remark text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    -- While its meaning is open, a column that says "deleted" stays in the dimension.
    SELECT CASE WHEN rule.condition IS NOT NULL OR c.words !~ 'deleted' THEN c.name END, rule.condition, rule.remark
    FROM unnest(columns) c, LATERAL (VALUES
        -- A time that every row has, or a future one, may stand for "never".
        (1, c.words ~ '^(is_)?(deleted|removed)(_at|_on)?$'
            AND (c.category = 'B' OR c.category = 'D' AND c.past_times = c.filled AND c.filled < greatest(c.sampled, 1)),
         concat(quote_ident(c.name), CASE c.category WHEN 'D' THEN ' IS NOT NULL' END),
         format('Deletes: %I, by its name. A row that has it set closes its key.', c.name)),
        (2, c.words ~ '^(is_)?(deleted|removed)(_flag|_ind|_yn)?$' AND (c.category = 'B' OR scd_internal.yes_and_no(c) IS NOT NULL),
         concat(quote_ident(c.name), ' = ' || quote_literal((scd_internal.yes_and_no(c))[1])),
         format('Deletes: %I, by its name and its values. A row that has it set closes its key.', c.name)),
        (3, c.words ~ '^(is_)?deleted(_at|_on|_flag|_ind|_yn)?$' OR is_log AND c.words ~ '^(op|operation|change_type)$', NULL,
         format(E'QUESTION: which value of %I marks a deletion? No row counts as one until you say so,\n'
                'for example with delete_when => %L.', c.name,
                quote_ident(c.name) || CASE WHEN c.category = 'D' THEN $q$ BETWEEN '1971-01-01' AND now()$q$
                                            WHEN c.words ~ '_(at|on)$' THEN $q$ <> ''$q$ ELSE $q$ = 'D'$q$ END))
    ) rule(rank, applies, condition, remark)
    WHERE rule.applies AND array_position(key, c.name) IS NULL
    ORDER BY rule.rank, c.ordinal LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.suggest_deletes IS 'the column that marks a deletion, and the condition if it is plain';

CREATE FUNCTION scd_internal.suggest_documents(columns scd_internal.column_profile[]) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(E'QUESTION: are the key and the values inside %I? This script treats a document as one value.\n'
                  'To load its fields, make them the columns of the dimension and add json_column => %1$L.', c.name)
    FROM unnest(columns) c WHERE c.base = ANY ('{json,jsonb}'::regtype[]) ORDER BY c.ordinal LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.suggest_documents IS 'the question to ask of a source with a JSON column';

CREATE FUNCTION scd_internal.suggest_tracking(c scd_internal.column_profile, OUT scd_type integer, OUT reason text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT scd_type, reason FROM (VALUES
        (1, c.words ~ '^(last|latest)_(.*_)?(at|on|date|time|login|seen|visit|active|order)$'
            OR c.words ~ '(updated|modified|synced|loaded|seen)_(at|on|by)$'
            OR c.words ~ '(^|_)(load|extract|export|ingest|import)(ed|ion)?_(at|on|date|dt|time|ts|timestamp)$'
            OR c.words ~ '^((etl|airbyte|fivetran|sdc|dlt)_(?!deleted)|(batch|load|run)_id$|source_file)',
         1, 'bookkeeping, which would make a version at every touch'),
        (2, c.category = 'N' AND c.words ~ '(^|_)(count|total|balance|score|points|battery|temp|temperature|visits|version)$',
         1, 'a running figure, which would make a version at every change'),
        (3, c.words ~ '(^|_)(e_?mail|phone|mobile|fax|url|website|notes?|comments?|password|token)(_|$)',
         1, 'a contact detail, note or secret, of which only the newest is wanted'),
        (4, c.category IN ('B', 'E') OR c.category <> 'D' AND c.distinct_values BETWEEN 2 AND c.filled / 10,
         2, format('a category to report by (%s different in %s sampled rows)', c.distinct_values, c.sampled)),
        (5, true, 2, 'the default, since an overwritten value is lost')
    ) rule(rank, applies, scd_type, reason)
    WHERE applies ORDER BY rank LIMIT 1
$$;
COMMENT ON FUNCTION scd_internal.suggest_tracking IS 'whether a column is overwritten (1) or keeps history (2), and why';
