// Go/no-go, for one subject: see a cue, press or hold back, and win, lose or get nothing.
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }
}
data {
  int<lower=1> n_trials;
  int<lower=1> n_cues;
  array[n_trials] int<lower=1, upper=n_cues> cue;
  array[n_trials] int<lower=0, upper=1> keyPressed;
  vector[n_trials] outcome;
}
parameters {
  real<lower=0, upper=1> alpha;
  real q0;
  real<lower=0> beta;
  real bias;
  real pavlovian_weight;
  real<lower=0> loss_weight;
  real<lower=0, upper=1> forgetting_rate;
  real<lower=0, upper=1> lapse;
}
model {
  array[n_cues] vector[2] value;  // of holding back, and of pressing
  vector[n_cues] cue_value;
  value = rep_array(rep_vector(q0, 2), n_cues);
  cue_value = rep_vector(q0, n_cues);
  for (t in 1:n_trials) {
    real lead = value[cue[t], 2] - value[cue[t], 1] + pavlovian_weight * cue_value[cue[t]];
    keyPressed[t] ~ bernoulli((1 - lapse) * inv_logit(beta * lead + bias) + 0.5 * lapse);

    real goal = (outcome[t] < 0 ? loss_weight : 1) * outcome[t];
    int taken = 1 + keyPressed[t];
    real change = rule_step(goal, value[cue[t], taken], alpha);
    real cue_change = rule_step(goal, cue_value[cue[t]], alpha);
    value[cue[t], taken] += change;
    value[cue[t], 3 - taken] += forgetting_rate * (q0 - value[cue[t], 3 - taken]);
    cue_value[cue[t]] += cue_change;
  }
}
