{% extends "program.stan" %}
{% import "populations/sampled.stan" as sampled with context %}
{% block title %}subjects from a group that is normal on the link scale{% endblock %}
{% block functions %}{% include "populations/priors.stan" %}{% endblock %}
{% block data %}
{{ sampled.prior_data() }}
// The group's mean is a sum of effects, of which the first n_coefficient are intercepts.
int<lower=n_coefficient> n_effect;
array[n_effect] int effect_on;
array[n_effect] vector[n_lane] regressor;
// A hint of each coefficient's likelihood from a pilot fit, as a normal in natural form. It sets
// how far each subject is centred and does not change the posterior. Zeros mean non-centred.
array[n_coefficient] vector<lower=0>[n_lane] hint_precision;
array[n_coefficient] vector[n_lane] hint_shift;
{% if correlated %}
// Coefficients are correlated within consecutive blocks: one of all, or one for each parameter.
int<lower=1> n_block;
int<lower=1> block_size;
real<lower=0> lkj_shape;
{% endif %}
{% endblock %}
{% block body %}
parameters {
  vector[n_effect] effect;
  vector[n_coefficient] log_spread;
  vector[n_coefficient * n_lane] standardised;
{% if correlated %}
  array[n_block] cholesky_factor_corr[block_size] correlation_root;
{% endif %}
}
transformed parameters {
  vector[n_coefficient * n_lane] z; // on the link scale, coefficient by coefficient
  real log_prior = 0;
  real log_group = 0;
  for (term in 1:n_effect) {
    log_prior += {{ sampled.prior("effect[term:term]", "term") | indent(4) }};
  }
  {
{% if correlated %}
    matrix[n_lane, n_coefficient] deviation;
{% endif %}
    for (coefficient in 1:n_coefficient) {
      real spread = exp(log_spread[coefficient]);
      vector[n_lane] location = zeros_vector(n_lane);
      for (term in 1:n_effect) {
        if (effect_on[term] == coefficient) {
          location += effect[term] * regressor[term];
        }
      }
      vector[n_lane] width = inv(sqrt(hint_precision[coefficient] + inv(square(spread))));
      vector[n_lane] linked = width .* (standardised[(coefficient - 1) * n_lane + 1:coefficient * n_lane]
                                        + width .* (hint_shift[coefficient] + location / square(spread)));
      z[(coefficient - 1) * n_lane + 1:coefficient * n_lane] = linked;
      log_prior += {{ sampled.prior("log_spread[coefficient:coefficient]", "n_effect + coefficient") | indent(6) }};
      log_group += sum(log(width)) - n_lane * log_spread[coefficient];
{% if correlated %}
      deviation[:, coefficient] = (linked - location) / spread;
{% else %}
      log_group -= 0.5 * dot_self(linked - location) / square(spread);
{% endif %}
    }
{% if correlated %}
    for (block_index in 1:n_block) {
      matrix[block_size, block_size] block_root = correlation_root[block_index];
      matrix[n_lane, block_size] block_deviation
          = deviation[:, (block_index - 1) * block_size + 1:block_index * block_size];
      log_prior += lkj_corr_cholesky_lpdf(block_root | lkj_shape);
      log_group -= n_lane * sum(log(diagonal(block_root)))
                   + 0.5 * dot_self(to_vector(mdivide_left_tri_low(block_root, block_deviation')));
    }
{% endif %}
  }
}
model {
  target += log_prior + log_group;
  {{ sampled.add_likelihood(likelihood()) | indent(2) }}
}
{% endblock %}
