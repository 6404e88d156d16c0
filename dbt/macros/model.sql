{# A native dimension. Its history cannot be rebuilt, so --full-refresh leaves it standing. #}

{% materialization scd, adapter='postgres' %}
  {% set key = scd.as_list(config.require('unique_key')) %}
  {% set options = scd.options() or {} %}
  {% set exists, target = scd.begin() %}
  {% if exists and scd.trial() %}
    {{ return(scd.skip(target)) }}
  {% endif %}
  {% call statement('scd_create') %}
    {% if exists %}
      {{ config.get('sql_header') or '' }} select
    {% else %}
      {{ create_table_as(false, target, get_empty_subquery_sql(sql)) }}
    {% endif %}
  {% endcall %}
  {# Even an empty load would record that the source had no keys at this time. #}
  {% if flags.EMPTY and options is mapping %}
    {% do scd.load('dbt_model', target, get_empty_subquery_sql(sql), exists, [key, dict(options, dry_run=true)]) %}
  {% else %}
    {% do scd.load('dbt_model', target, sql, exists, [key, options]) %}
  {% endif %}
  {{ return(scd.finish(target, exists)) }}
{% endmaterialization %}
