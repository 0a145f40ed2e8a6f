// A bandit with graded rewards, for one subject who tracks each option by a Kalman filter.
data {
  int<lower=0, upper=1> probit;  // two options, as in Gershman (2018), or else Daw et al. (2006)
  int<lower=1> n_trials;
  int<lower=2> Narm;
  array[n_trials] int<lower=0, upper=1> fresh;  // 1 where a block starts
  array[n_trials] int<lower=1, upper=Narm> choice;
  vector[n_trials] reward;
}
parameters {
  real start;
  real<lower=0> var1;  // at the start: of the first option's mean, and of each other's
  real<lower=0> var2;
  real<lower=0> var_noise;
  real<lower=0, upper=1> retention;  // means drift towards a centre
  real centre;
  real<lower=0> var_drift;
  real w_v;
  real w_ru;
  real w_tu;
}
model {
  vector[Narm] value;
  vector[Narm] doubt;  // the variance of each value
  for (t in 1:n_trials) {
    if (fresh[t]) {
      value = rep_vector(start, Narm);
      doubt = rep_vector(var2, Narm);
      doubt[1] = var1;
    }
    if (probit) {
      real lead = value[1] - value[2];
      real directed = w_ru * (sqrt(doubt[1]) - sqrt(doubt[2]));
      real pull = w_v * lead + directed + w_tu * lead / sqrt(doubt[1] + doubt[2]);
      target += normal_lcdf(choice[t] == 1 ? pull : -pull | 0, 1);
    } else {
      choice[t] ~ categorical_logit(w_v * value);
    }

    real kalman_gain = doubt[choice[t]] / (doubt[choice[t]] + var_noise);
    value[choice[t]] += kalman_gain * (reward[t] - value[choice[t]]);
    doubt[choice[t]] *= 1 - kalman_gain;
    value += (1 - retention) * (centre - value);
    doubt += (retention * retention - 1) * doubt + var_drift;
  }
}
