// Fontanesi's softmax model, for one subject. Both options on offer learn, and each new block's
// options start at the mean of the values with which the last block ended.
data {
  int<lower=1> n_trials;
  array[n_trials] int<lower=1> block_label;
  array[n_trials] int<lower=1, upper=4> cor_option;
  array[n_trials] int<lower=1, upper=4> inc_option;
  vector[n_trials] f_cor;
  vector[n_trials] f_inc;
  array[n_trials] int<lower=0, upper=1> accuracy;
}
parameters {
  real<lower=0, upper=1> alpha_pos;
  real<lower=0, upper=1> alpha_neg;
  real<lower=0> beta;
}
model {
  beta ~ lognormal(log(0.3), 1);

  vector[4] value = rep_vector(27.5, 4);
  for (t in 1:n_trials) {
    if (block_label[t] != block_label[max(t - 1, 1)]) {
      value = rep_vector(mean(value), 4);
    }
    accuracy[t] ~ bernoulli_logit(beta * (value[cor_option[t]] - value[inc_option[t]]));

    real better_error = f_cor[t] - value[cor_option[t]];
    real worse_error = f_inc[t] - value[inc_option[t]];
    value[cor_option[t]] += (better_error >= 0 ? alpha_pos : alpha_neg) * better_error;
    value[inc_option[t]] += (worse_error >= 0 ? alpha_pos : alpha_neg) * worse_error;
  }
}
