{# What both materializations do around the extension's functions, which are in src/dbt/. #}

{# Not by config.get, which warns of a key that stands under meta. #}
{% macro options() %}
  {% set given = model.config.get('scd') %}
  {{ return(given if given is not none else (config.get('meta') or {}).get('scd')) }}
{% endmacro %}

{% macro as_list(value) %}
  {{ return([value] if value is string else value) }}
{% endmacro %}

{% macro literal(text) -%}
  E'{{ text | string | replace('\\', '\\\\') | replace("'", "''") }}'
{%- endmacro %}

{# The flag, if any, under which the query gives only part of the source. A history could not forget such a run. #}
{% macro trial() %}
  {{ return('--empty' if flags.EMPTY else '--sample' if invocation_args_dict.get('sample') else none) }}
{% endmacro %}

{# The driver's connection, which alone knows the server's warnings and the state of the transaction. #}
{% macro connection() %}
  {{ return(adapter.add_query('select 1')[0].handle) }}
{% endmacro %}

{# Runs the first hooks, and returns whether the table exists, and the table. #}
{% macro begin() %}
  {% set exists, target = get_or_create_relation(model.database, model.schema, model.alias, 'table') %}
  {% if not target.is_table %}
    {% do exceptions.relation_wrong_type(target, 'table') %}
  {% endif %}
  {% do run_hooks(pre_hooks, inside_transaction=false) %}
  {# After such a hook, or with autocommit, the adapter opens no transaction, and a failed run would stay half done. #}
  {% if not scd.connection().get_transaction_status() %}
    {% call statement('scd_begin') %}begin{% endcall %}
  {% endif %}
  {% do scd.collect_warnings() %}
  {% do run_hooks(pre_hooks, inside_transaction=true) %}
  {% if not run_query("select 1 from pg_catalog.pg_proc where proname = 'dbt_fit_columns'"
                      ~ " and pronamespace = pg_catalog.to_regnamespace('scd_internal')").rows %}
    {% do exceptions.raise_compiler_error('This needs the extension scd, 2.0 or later. As a superuser, run '
                                          ~ 'CREATE EXTENSION scd or ALTER EXTENSION scd UPDATE in ' ~ model.database ~ '.') %}
  {% endif %}
  {{ return((exists, target)) }}
{% endmacro %}

{# Checks the query, and leaves the table as it is. #}
{% macro skip(target) %}
  {% call statement('main') %}{{ get_empty_subquery_sql(sql, config.get('sql_header')) }}{% endcall %}
  {% do store_raw_result('main', message='SCD skipped for ' ~ scd.trial(), code='SCD', rows_affected=0) %}
  {{ return(scd.finish(target, true)) }}
{% endmacro %}

{# Calls function(table, query, arguments..., is_new), and reports its counts. #}
{% macro load(function, target, query, exists, arguments) %}
  {% call statement('main', fetch_result=true) %}
    select inserted, closed, updated, deleted, rejected
    from scd_internal.{{ function }}({{ scd.literal(target) }}, {{ scd.literal(query) }},
      {% for argument in arguments %}{{ scd.literal(tojson(argument)) }}, {% endfor %}{{ not exists }})
  {% endcall %}
  {% set counts = load_result('main').table.rows[0] %}
  {% set parts = [] %}
  {% for name, count in counts.items() if count %}
    {% do parts.append(count | int ~ ' ' ~ name) %}
  {% endfor %}
  {% do store_raw_result('main', message='SCD ' ~ (parts | join(', ') or ('unchanged' if exists else 'created')),
                         code='SCD', rows_affected=counts.values()[:4] | select | sum | int) %}
{% endmacro %}

{% macro finish(target, exists) %}
  {% do apply_grants(target, config.get('grants'), should_revoke=should_revoke(exists, full_refresh_mode=false)) %}
  {% do persist_docs(target, model) %}
  {% if not exists %}
    {% do create_indexes(target) %}
  {% endif %}
  {% do run_hooks(post_hooks, inside_transaction=true) %}
  {% set connection = scd.connection() %}
  {% do scd.report_warnings() %}
  {% do adapter.commit() %}
  {% if connection.get_transaction_status() %}
    {% call statement('scd_commit', auto_begin=false) %}commit{% endcall %}
  {% endif %}
  {% do run_hooks(post_hooks, inside_transaction=false) %}
  {{ return({'relations': [target]}) }}
{% endmacro %}
