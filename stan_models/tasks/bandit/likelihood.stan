{% import "tasks/learning.stan" as lanes with context %}
{% if rule %}
{{ lanes.open_stores(2 if "unchosen_feedback" in features else 1) }}
{% call lanes.each_trial() %}
{{ lanes.recall("chosen") }}
{{ lanes.learn("chosen", "outcome[first:last]", 1) }}
{{ lanes.write("value", 1) }} = chosen_value + chosen_change;
{% if "unchosen_feedback" in features %}
{{ lanes.recall("unchosen") }}
{{ lanes.learn("unchosen", "outcome_unchosen[first:last]", 2) }}
{{ lanes.write("value", 2) }} = unchosen_value + unchosen_change;
{% endif %}
{% endcall %}

{% endif %}
{% if "trace" in utility_terms %}
{{ lanes.open_store("trace", "zeros_vector(n_sequence)", "n_option") }}
{% call lanes.each_trial() %}
for (option in 1:n_option) {
  int skipped = n_sequence + (option - 1) * n_cell;
  trace_store[skipped + first:skipped + last]
    = next_trace(trace_store[own_trace_from[option, first:last]], picked[option, first:last],
                 {{ lanes.at("kernel_rate", "cell", "[first:last]") }});
}
{% endcall %}

{% endif %}
{% macro lead(rival) -%}
utility(
{% for feature, weight in utility_terms.items() %}
  {% if feature == "value" %}
  outcome_scale * (value_store[value_from[{{ rival }}]] - value_store[value_from[1]]),
  {%- elif feature == "trace" %}
  trace_store[trace_from[{{ rival }}]] - trace_store[trace_from[1]],
  {%- else %}
  is_first[{{ rival }}] - is_first[1],
  {%- endif %} {{ lanes.at(weight, "obs") }}{{ ",\n" if not loop.last }}
{%- endfor %})
{%- endmacro %}
{% if learner == "random" %}
vector[n_obs] terms = log_random_choice(is_first[1], {{ lanes.at("p_first", "obs") }}, n_option);
{% elif learner == "wsls" %}
vector[n_obs] terms = log_wsls_choice(repeats, won, lost, {{ lanes.at("epsilon", "obs") }}, n_option);
{% else %}
vector[n_obs] terms = log_choice({{ lead(2) }});
for (option in 3:n_option) {
  vector[n_obs] lead = {{ lead("option") | indent(2) }};
  terms = add_rival(terms, lead);
}
{% endif %}
{% if "lapse" in options %}
terms = log_with_lapse(exp(terms), {{ lanes.at("lapse", "obs") }}, n_option);
{% endif %}
{{ lanes.score("terms") }}
