// Outcome-representation learning in the Iowa gambling task (Haines et al. 2018), for one subject.
data {
  int<lower=1> n_trials;
  real<lower=0> payscale;  // amounts are shares of this
  array[n_trials] int<lower=1, upper=4> choice;
  vector[n_trials] gain;
  vector[n_trials] loss;  // of either sign
}
parameters {
  real<lower=0, upper=1> Arew;
  real<lower=0, upper=1> Apun;
  real<lower=0, upper=5> K;
  real betaF;
  real betaP;
}
model {
  vector[4] value = rep_vector(0, 4);
  vector[4] frequency = rep_vector(0, 4);  // of gains against losses
  vector[4] pull = rep_vector(0, 4);
  real retention = 3 ^ (-K);
  for (t in 1:n_trials) {
    choice[t] ~ categorical_logit(value + betaF * frequency + betaP * pull);

    real net = (gain[t] - abs(loss[t])) / payscale;
    int direction = (net > 0) - (net < 0);
    real own_rate = net < 0 ? Apun : Arew;
    real own_frequency = frequency[choice[t]] + own_rate * (direction - frequency[choice[t]]);
    frequency += (net < 0 ? Arew : Apun) * (-direction / 3.0 - frequency);
    frequency[choice[t]] = own_frequency;
    value[choice[t]] += own_rate * (net - value[choice[t]]);
    pull[choice[t]] = 1;
    pull *= retention;
  }
}
