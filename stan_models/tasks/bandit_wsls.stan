// Noisy win-stay, lose-shift in a bandit, for one subject. Model 2 of Wilson and Collins (2019).
data {
  int<lower=1> n_trials;
  int<lower=2> n_options;
  real win_above;  // an outcome above this is a win
  array[n_trials] int<lower=0, upper=1> fresh;  // 1 where a block or context starts
  array[n_trials] vector[n_options] offered;  // 1 for each option on offer, else 0
  array[n_trials] int n_offered;
  array[n_trials] int<lower=0, upper=1> forced;
  array[n_trials] int<lower=1, upper=n_options> choice;
  vector[n_trials] outcome;
  array[n_trials] int<lower=0, upper=1> outcome_missing;
}
parameters {
  real<lower=0, upper=1> epsilon;
}
model {
  for (t in 1:n_trials) {
    if (!forced[t]) {
      vector[n_options] guess = offered[t] .* rep_vector(1.0 / n_offered[t], n_options);
      vector[n_options] plan = guess;
      if (!fresh[t] && !outcome_missing[t - 1] && offered[t, choice[t - 1]] > 0) {
        int won = outcome[t - 1] > win_above;
        plan = offered[t] .* rep_vector((1.0 - won) / (n_offered[t] - 1), n_options);
        plan[choice[t - 1]] = won;
      }
      choice[t] ~ categorical((1 - epsilon) * plan + epsilon * guess);
    }
  }
}
