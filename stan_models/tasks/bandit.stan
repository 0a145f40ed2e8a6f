// A bandit, for one subject: choose an option by a softmax, see its outcome, and learn.
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }
}
data {
  int<lower=1> n_trials;
  int<lower=2> n_options;
  real<lower=0> outcome_scale;  // values are shares of this
  array[n_trials] int<lower=0, upper=1> fresh;  // 1 where a block or context starts
  vector[n_trials] time;  // trials since then, from 1
  array[n_trials] vector[n_options] offered;  // 1 for each option on offer, else 0
  array[n_trials] int n_offered;
  array[n_trials] int option1;
  array[n_trials] int option2;
  array[n_trials] int<lower=0, upper=1> forced;
  array[n_trials] int<lower=1, upper=n_options> choice;
  vector[n_trials] outcome;
  array[n_trials] int<lower=0, upper=1> outcome_missing;
  vector[n_trials] outcome_unchosen;
  array[n_trials] int<lower=0, upper=1> outcome_unchosen_missing;
}
parameters {
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1> q0;
  real<lower=0> beta;
  real<lower=0, upper=1> kernel_rate;
  real kernel_weight;
  real bias;
  real<lower=0, upper=1> lapse;
}
model {
  vector[n_options] value;
  vector[n_options] kernel;  // a trace of recent choices
  for (t in 1:n_trials) {
    if (fresh[t]) {
      value = rep_vector(q0, n_options);
      kernel = rep_vector(0, n_options);
    }

    vector[n_options] utility = beta * outcome_scale * value + kernel_weight * kernel;
    utility -= 1e100 * (1 - offered[t]);  // no chance unless on offer; Stan refuses an infinity
    utility[option1[t]] += bias;
    if (!forced[t]) {
      choice[t] ~ categorical((1 - lapse) * softmax(utility) + lapse * offered[t] / n_offered[t]);
    }

    if (!outcome_missing[t]) {
      real change = rule_step(outcome[t] / outcome_scale, value[choice[t]], alpha);
      value[choice[t]] += change;
    }
    if (!outcome_unchosen_missing[t]) {
      int other = option1[t] + option2[t] - choice[t];
      real other_change = rule_step(outcome_unchosen[t] / outcome_scale, value[other], alpha);
      value[other] += other_change;
    }
    kernel -= kernel_rate * (offered[t] .* kernel);
    kernel[choice[t]] += kernel_rate;
  }
}
