// The log-likelihoods of many sets of inputs, each for one subject. At weights of 0 the target stays
// at 0, and its gradient for each weight is that set's log-likelihood.
data {
  int<lower=1> n_subjects;
  int<lower=1> n_inputs;
  int<lower=1> n_sets;
  array[n_sets] int subject_of;
  array[n_sets] vector[n_inputs] inputs_of;
}
parameters {
  vector[n_sets] weight;
}
model {
  for (k in 1:n_sets) {
    int subject = subject_of[k];
    vector[n_inputs] inputs = inputs_of[k];
    real before = target();
    // The subject's program goes here.
    target += 0;
    target += (weight[k] - 1) * (target() - before);
  }
}
