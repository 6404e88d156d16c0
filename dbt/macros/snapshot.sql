{# dbt's snapshot materialization, with scd in place of its staging table and merge. #}

{% macro snapshot() %}
  {% if scd.options() is false and not (scd.trial() and load_cached_relation(this)) %}
    {% do scd.collect_warnings() %}
    {% do run_query('select scd_internal.dbt_release(pg_catalog.to_regclass(' ~ scd.literal(this) ~ '))') %}
    {% do scd.report_warnings() %}
    {# As the last hook, since the query may need the others. #}
    {% do pre_hooks.append({'sql': '{{ scd.widen_audited() }}', 'transaction': true}) %}
    {{ return(dbt.materialization_snapshot_default()) }}
  {% endif %}

  {% set exists, target = scd.begin() %}
  {% if exists and scd.trial() %}
    {{ return(scd.skip(target)) }}
  {% endif %}
  {% set query = get_empty_subquery_sql(sql) if flags.EMPTY else sql %}
  {% set shape = scd.empty_copy(target, sql, '__shape') %}
  {% set node = dict(model, compiled_code=scd.checked_query(shape)) if config.get('strategy') == 'check' else model %}
  {% set strategy = strategy_dispatch(config.get('strategy'))(node, 'snapshotted_data', 'source_data', model.config, exists) %}
  {% set columns = config.get('snapshot_table_column_names') or get_snapshot_table_column_names() %}
  {% do check_time_data_types('select ' ~ strategy.updated_at ~ ' as ' ~ columns.dbt_updated_at ~ ' from ' ~ shape) %}
  {% if exists %}
    {% do adapter.assert_valid_snapshot_target_given_strategy(target, columns, strategy) %}
    {% do scd.widen_columns(target, shape, strategy.get('hard_deletes')) %}
    {% do run_query('select scd_internal.dbt_fit_columns(' ~ scd.literal(target) ~ ', ' ~ scd.literal(shape) ~ ')') %}
  {% else %}
    {% call statement('scd_create') %}{{ create_table_as(false, target, build_snapshot_table(strategy, query)) }}{% endcall %}
  {% endif %}

  {% set settings = {
    'strategy': config.get('strategy'),
    'unique_key': scd.as_list(strategy.unique_key),
    'updated_at': strategy.updated_at,
    'row_changed': strategy.row_changed,
    'scd_id': strategy.scd_id,
    'hard_deletes': strategy.get('hard_deletes') or ('invalidate' if strategy.get('invalidate_hard_deletes') else 'ignore'),
    'now': snapshot_get_time(),
    'next_id': snapshot_hash_arguments(['scd_id', 'scd_time']),
    'dbt_valid_to_current': config.get('dbt_valid_to_current') or none,
    'scd': scd.options()} %}
  {% do settings.update(columns) %}
  {% do scd.load('dbt_snapshot', target, query, exists, [settings]) %}
  {{ return(scd.finish(target, exists)) }}
{% endmacro %}

{# The source as the check strategy is to see it: without its type 1 columns. #}
{% macro checked_query(shape) %}
  {% set names = get_columns_in_query('select * from ' ~ shape) %}
  {% set listed = config.get('check_cols') %}
  {% set checked = get_columns_in_query('select ' ~ listed | join(', ') ~ ' from ' ~ shape) if listed and listed is not string else [] %}
  {# dbt takes the name that it finds for a repeat or an expression for a new column, in every run. #}
  {% if checked | reject('in', names) | list %}
    {% do exceptions.raise_compiler_error('check_cols ' ~ listed ~ ' would make a version of every row in every run. '
                                          ~ 'List each column once, and move expressions into the query.') %}
  {% endif %}

  {% set type1 = [] %}
  {% for given in scd.as_list((scd.options() or {}).type1 or []) %}
    {% set name = given if given in names else names | select('in', [given | lower, given | upper]) | first %}
    {% if not name or name in checked %}
      {% do exceptions.raise_compiler_error('Column "' ~ given ~ '" is in type1, '
                                            ~ ('and in check_cols too.' if name else 'but not in the query.') ~ ' Take it out of the list.') %}
    {% endif %}
    {% do type1.append(name) %}
  {% endfor %}
  {% set kept = [] %}
  {% for name in names if name not in type1 %}
    {% do kept.append(adapter.quote(name | replace('"', '""'))) %}
  {% endfor %}
  {{ return('select ' ~ kept | join(', ') ~ ' from ' ~ shape) }}
{% endmacro %}

{# Leaves dbt's own materialization no column to replace, and so a kept audit its past. #}
{% macro widen_audited() %}
  {% if run_query('select scd_internal.dbt_has_audit(pg_catalog.to_regclass(' ~ scd.literal(this) ~ '))').rows[0][0] %}
    {% do scd.widen_columns(this, scd.empty_copy(this, sql, '__shape'), adapter.get_hard_deletes_behavior(config), true) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}

{# Widens the columns that dbt would widen. #}
{% macro widen_columns(target, shape, hard_deletes, left_to_dbt=false) %}
  {% set stored = {} %}
  {% for column in adapter.get_columns_in_relation(target) %}
    {% do stored.update({column.name: column}) %}
  {% endfor %}
  {% set given = adapter.get_columns_in_relation(shape) %}

  {# With deletion records dbt stages a union with stored rows, in which two different widths give none. #}
  {% set uneven = [] %}
  {% for column in given if column.name in stored and column.is_string() and stored[column.name].is_string() %}
    {% do uneven.append(column.quoted) if column.string_size() != stored[column.name].string_size() %}
  {% endfor %}
  {% set staged = shape %}
  {% if uneven and hard_deletes == 'new_record' %}
    {% set selection = 'select ' ~ uneven | join(', ') ~ ' from ' %}
    {% set staged = scd.empty_copy(target, selection ~ shape ~ ' union all ' ~ selection ~ target, '__union') %}
    {% set given = adapter.get_columns_in_relation(staged) %}
  {% endif %}

  {% set widened = {} %}
  {% for column in given if column.name in stored and stored[column.name].can_expand_to(column) %}
    {% do widened.update({column.name: column.string_type(column.string_size())}) %}
  {% endfor %}
  {% if widened and run_query('select scd_internal.dbt_prepare_widening(' ~ scd.literal(target) ~ ', '
                              ~ scd.literal(tojson(widened)) ~ ', ' ~ left_to_dbt ~ ')').rows[0][0] %}
    {% do adapter.expand_target_column_types(from_relation=staged, to_relation=target) %}
  {% endif %}
{% endmacro %}

{% macro empty_copy(target, query, suffix) %}
  {% set copy = make_temp_relation(target, suffix) %}
  {% call statement('scd_shape') %}{{ create_table_as(true, copy, get_empty_subquery_sql(query)) }}{% endcall %}
  {{ return(copy) }}
{% endmacro %}
