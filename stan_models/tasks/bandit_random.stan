// Biased random choice in a bandit, for one subject. Model 1 of Wilson and Collins (2019).
data {
  int<lower=1> n_trials;
  int<lower=2> n_options;
  array[n_trials] vector[n_options] offered;  // 1 for each option on offer, else 0
  array[n_trials] int n_offered;
  array[n_trials] int option1;
  array[n_trials] int<lower=0, upper=1> forced;
  array[n_trials] int<lower=1, upper=n_options> choice;
}
parameters {
  real<lower=0, upper=1> p_first;
}
model {
  for (t in 1:n_trials) {
    if (!forced[t]) {
      vector[n_options] chance = offered[t] .* rep_vector((1 - p_first) / (n_offered[t] - 1), n_options);
      chance[option1[t]] = p_first;
      choice[t] ~ categorical(chance);
    }
  }
}
