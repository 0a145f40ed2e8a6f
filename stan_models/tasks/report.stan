// Probability reports, for one subject: see an outcome, learn, and say how likely a 1 is.
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }

  /** Beliefs are never negative, so a decay needs no guard. */
  real guard(real decay, real value) {
    return decay;
  }

  /** A normal response, of which a report at an end of the slider says only that it lay beyond. */
  real slider_lpdf(real report, real mu, real sigma) {
    if (report < 0.005 || report > 0.995) {
      return normal_lcdf(0.005 | report < 0.5 ? mu : 1 - mu, sigma);
    }
    return normal_lpdf(report | mu, sigma);
  }

  real slider_rng(real mu, real sigma) {
    real response = normal_rng(mu, sigma);
    return response < 0.005 ? 0 : response > 0.995 ? 1 : response;
  }
}
data {
  int<lower=0, upper=1> on_log_odds;
  int<lower=0, upper=1> iid;
  int<lower=1> n_trials;
  array[n_trials] int<lower=0, upper=1> fresh;  // 1 where a block or context starts
  vector[n_trials] time;  // trials since then, from 1
  vector[n_trials] outcome;
  array[n_trials] int<lower=0, upper=1> outcome_missing;
  vector[n_trials] report;
  array[n_trials] int<lower=0, upper=1> report_missing;
  array[n_trials] int<lower=0> gap;  // trials since the last report, or 0 if there was none
}
parameters {
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1> q0;
  real<lower=0, upper=5> gain;
  real<lower=-1, upper=1> bias;
  real<lower=0.01> sigma;
  real<lower=-0.9, upper=0.98> autocorrelation;
}
model {
  real value;
  real log_odds;
  real last_error = 0;
  for (t in 1:n_trials) {
    if (fresh[t]) {
      value = q0;
      log_odds = logit(q0);
    }

    if (!outcome_missing[t]) {
      real change = rule_step(outcome[t], value, alpha);
      log_odds += change;
      value = on_log_odds ? inv_logit(log_odds) : fmin(fmax(value + change, 0), 1);
    }

    real expected_report = value + (gain - 1) * (value - 0.5) + bias;
    if (!report_missing[t]) {
      if (iid) {
        report[t] ~ normal(expected_report, sigma);
      } else if (gap[t] == 1) {
        real mu = expected_report + autocorrelation * last_error;
        report[t] ~ slider(mu, sigma * sqrt(1 - square(autocorrelation)));
      } else {
        real carry = gap[t] > 0 ? autocorrelation ^ gap[t] : 0;
        report[t] ~ slider(expected_report + carry * last_error, sigma * sqrt(1 - square(carry)));
      }
      last_error = report[t] - expected_report;
    }
  }
}
