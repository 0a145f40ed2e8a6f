// Wisconsin card sorting, for one subject: attention moves between colour, form and number
// (Bishara et al. 2010).
data {
  int<lower=1> n_trials;
  array[n_trials] int<lower=1, upper=4> color;  // the pile that the card matches in this
  array[n_trials] int<lower=1, upper=4> form;
  array[n_trials] int<lower=1, upper=4> number;
  array[n_trials] int<lower=1, upper=4> choice;
  array[n_trials] int<lower=0, upper=1> outcome;  // 1 is right
}
parameters {
  real<lower=0, upper=1> r;
  real<lower=0, upper=1> p;
  real<lower=0, upper=5> d;
}
model {
  vector[3] attention = rep_vector(1.0 / 3, 3);
  for (t in 1:n_trials) {
    array[3] int matching = {color[t], form[t], number[t]};
    vector[4] weight = rep_vector(0.0001 * (t > 1), 4);
    for (k in 1:3) {
      weight[matching[k]] += 0.9998 * attention[k] ^ d;
    }
    // A first choice that matches in nothing would be impossible at any parameters.
    if (t > 1 || choice[t] == color[t] || choice[t] == form[t] || choice[t] == number[t]) {
      choice[t] ~ categorical(weight / sum(weight));
    }

    vector[3] signal;
    for (k in 1:3) {
      signal[k] = ((matching[k] == choice[t]) == outcome[t]) * attention[k];
    }
    if (sum(signal) > 0) {
      attention += (outcome[t] ? r : p) * (signal / sum(signal) - attention);
    }
    attention = 0.0001 + 0.9998 * attention / sum(attention);
  }
}
