// Pavlovian conditioning, for one subject: respond to a cue, and then see whether a shock follows.
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }
}
data {
  int<lower=0, upper=1> every_trial;  // if not, a shock hides the response
  int<lower=1> n_trials;
  int<lower=1> n_cues;
  array[n_trials] int<lower=1, upper=n_cues> cue;
  vector<lower=0, upper=1>[n_trials] outcome;
  vector[n_trials] response;
}
parameters {
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1> q0;
  real baseline;
  real value_weight;
  real attention_weight;
  real attention;  // stands for a rule's associability
  real<lower=0> sigma;
}
model {
  vector[n_cues] value;
  value = rep_vector(q0, n_cues);
  for (t in 1:n_trials) {
    real expected = baseline + value_weight * value[cue[t]] + attention_weight * attention;
    if (every_trial || outcome[t] == 0) {
      response[t] ~ normal(expected, sigma);
    }
    real change = rule_step(outcome[t], value[cue[t]], alpha);
    value[cue[t]] += change;
  }
}
