// The Iowa gambling task, for one subject: draw from one of four decks, and gain and lose money.
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }
}
data {
  int<lower=1> n_trials;
  real<lower=0> payscale;  // amounts are shares of this
  array[n_trials] int<lower=1, upper=4> choice;
  vector[n_trials] gain;
  vector[n_trials] loss;  // of either sign
}
parameters {
  real<lower=0, upper=1> alpha;
  real q0;
  real<lower=0> beta;
  real<lower=0, upper=2> curvature;
  real<lower=0> loss_weight;
  real<lower=0, upper=1> forgetting_rate;
  real<lower=0, upper=1> trace_retention;
  real gain_pull;
  real loss_pull;
  real bonus;
  real<lower=0, upper=1> lapse;
}
model {
  vector[4] value;
  vector[4] pull = rep_vector(0, 4);  // a trace of recent choices
  vector[4] visits = rep_vector(0, 4);
  value = rep_vector(q0, 4);
  for (t in 1:n_trials) {
    vector[4] utility = beta * value + pull + bonus * inv_sqrt(1 + visits);
    choice[t] ~ categorical((1 - lapse) * softmax(utility) + 0.25 * lapse);

    real net = (gain[t] - abs(loss[t])) / payscale;
    real goal = net == 0 ? 0 : (net < 0 ? -loss_weight : 1) * exp(curvature * log(abs(net)));
    real change = rule_step(goal, value[choice[t]], alpha);
    for (k in 1:4) {
      value[k] += (k != choice[t]) * forgetting_rate * (q0 - value[k]);
    }
    value[choice[t]] += change;
    pull *= trace_retention;
    pull[choice[t]] += net < 0 ? loss_pull : gain_pull;
    visits[choice[t]] += 1;
  }
}
