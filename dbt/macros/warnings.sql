{# The server's warnings, which dbt itself never shows. #}

{# The level tells them from notices, as their text is in the server's language. #}
{% macro collect_warnings() %}
  {% call statement('scd_warnings') %}set local client_min_messages = warning{% endcall %}
  {% do scd.connection().notices.clear() %}
{% endmacro %}

{# Before the commit, so that --warn-error takes the run back. #}
{% macro report_warnings() %}
  {% set warnings = scd.connection().notices | map('trim') | unique | list %}
  {% do graph.setdefault('scd_warnings', {}).update({this | string: warnings | length}) %}
  {% for warning in warnings %}
    {% do exceptions.warn(model.name ~ ': ' ~ warning) %}
  {% endfor %}
{% endmacro %}

{# dbt's summary counts only the warnings of tests. The graph is all that the nodes of a build share. #}
{% test no_warnings(model) %}
  {{ config(severity='warn') }}
  select warning from pg_catalog.generate_series(1, {{ graph.get('scd_warnings', {}).get(model | string, 0) }}) warning
{% endtest %}
