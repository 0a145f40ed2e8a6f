// Aversive learning, for one subject: choose the option whose threat is less likely or smaller.
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }
}
data {
  int<lower=0, upper=1> apart;  // whether each option has a risk of its own
  int<lower=1> n_trials;
  array[n_trials] int<lower=1, upper=2> choice;  // 1 is blue
  vector<lower=0, upper=1>[n_trials] outcome;  // whether blue was punished or, if apart, the choice
  vector[n_trials] bluePunish;
  vector[n_trials] orangePunish;
}
parameters {
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1> q0;
  real<lower=0> beta;
  real<lower=0, upper=10> risk_stretch;
}
model {
  vector[2] value;
  value = rep_vector(q0, 2);
  for (t in 1:n_trials) {
    vector[2] risk = [value[1], apart ? value[2] : 1 - value[1]]';
    vector[2] felt = fmin(fmax(risk_stretch * (risk - 0.5) + 0.5, 0), 1);
    choice[t] ~ categorical_logit(-beta * (felt .* [bluePunish[t], orangePunish[t]]'));

    int taught = apart ? choice[t] : 1;
    real change = rule_step(outcome[t], value[taught], alpha);
    value[taught] += change;
  }
}
