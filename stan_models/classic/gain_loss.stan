// A bandit whose gains and losses are learned apart, for one subject.
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }
}
data {
  int<lower=1> n_trials;
  int<lower=2> Narm;
  array[n_trials] int<lower=1, upper=Narm> choice;
  vector[n_trials] gain;
  vector[n_trials] loss;  // of either sign
}
parameters {
  real<lower=0, upper=1> alpha;
  real q0;
  real<lower=0> beta;
  real<lower=0> loss_weight;
  real<lower=0, upper=1> forgetting_rate;
  real<lower=0, upper=1> loss_forgetting_rate;
  real<lower=0, upper=1> lapse;
}
model {
  vector[Narm] gain_value;
  vector[Narm] loss_value;
  gain_value = rep_vector(q0, Narm);
  loss_value = rep_vector(q0, Narm);
  for (t in 1:n_trials) {
    vector[Narm] utility = beta * (gain_value - loss_weight * loss_value);
    choice[t] ~ categorical((1 - lapse) * softmax(utility) + lapse / Narm);

    real gain_change = rule_step(gain[t], gain_value[choice[t]], alpha);
    real loss_change = rule_step(abs(loss[t]), loss_value[choice[t]], alpha);
    for (k in 1:Narm) {
      gain_value[k] += (k != choice[t]) * forgetting_rate * (q0 - gain_value[k]);
      loss_value[k] += (k != choice[t]) * loss_forgetting_rate * (q0 - loss_value[k]);
    }
    gain_value[choice[t]] += gain_change;
    loss_value[choice[t]] += loss_change;
  }
}
