// Learning which action suits each stimulus, for one subject, by slow learning and by a working
// memory that is quick but small and fades (Collins and Frank 2012).
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }
}
data {
  int<lower=1> n_trials;
  int<lower=1> n_stimuli;
  array[n_trials] int<lower=0, upper=1> fresh;  // 1 where a block starts
  array[n_trials] int<lower=1> set_size;
  array[n_trials] int<lower=1, upper=n_stimuli> stimulus;
  array[n_trials] int<lower=1, upper=3> choice;
  array[n_trials] int<lower=0, upper=1> reward;
}
parameters {
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1> q0;
  real<lower=0> beta;
  real<lower=0, upper=1> reliance;
  real<lower=2, upper=5> capacity;
  real<lower=0, upper=1> fading;
  real<lower=0, upper=1> error_memory;
  real<lower=0, upper=1> error_learning;
  real<lower=-1, upper=1> stickiness;
  real<lower=0, upper=1> lapse;
}
model {
  array[n_stimuli] vector[3] value;
  array[n_stimuli] vector[3] memory;
  vector[3] last;  // 1 for the last action
  for (t in 1:n_trials) {
    if (fresh[t]) {
      value = rep_array(rep_vector(q0, 3), n_stimuli);
      memory = rep_array(rep_vector(1.0 / 3, 3), n_stimuli);
      last = rep_vector(0, 3);
    }
    real memory_share = reliance * fmin(1, capacity / set_size[t]);
    vector[3] remembered = softmax(beta * (memory[stimulus[t]] + stickiness * last));
    vector[3] learned = softmax(beta * (value[stimulus[t]] + stickiness * last));
    vector[3] chance = learned + memory_share * (remembered - learned);
    choice[t] ~ categorical((1 - lapse) * chance + lapse / 3);

    for (k in 1:n_stimuli) {
      memory[k] += fading * (1.0 / 3 - memory[k]);
    }
    real gap = reward[t] - memory[stimulus[t], choice[t]];
    memory[stimulus[t], choice[t]] += (reward[t] ? 1 : error_memory) * gap;
    real change = rule_step(reward[t], value[stimulus[t], choice[t]], alpha);
    value[stimulus[t], choice[t]] += (reward[t] ? 1 : error_learning) * change;
    last = rep_vector(0, 3);
    last[choice[t]] = 1;
  }
}
