// Predicting a binary input, for one subject, by a hierarchical Gaussian filter of three levels
// (Mathys et al. 2011). The second level tracks the input's log odds, and the third their volatility.
data {
  int<lower=1> n_trials;
  vector<lower=0, upper=1>[n_trials] u;  // the input
  array[n_trials] int<lower=0, upper=1> y;  // its prediction
}
parameters {
  real<lower=0, upper=2> kappa;
  real<lower=-10, upper=0> omega2;
  real<lower=-15, upper=0> omega3;
  real<lower=0, upper=2> zeta;
}
model {
  real mean2 = 0.5;
  real mean3 = 1;
  real variance2 = 0.1;
  real variance3 = 1;
  for (t in 1:n_trials) {
    y[t] ~ bernoulli_logit(zeta * mean2);

    real belief = inv_logit(mean2);
    real volatility = exp(kappa * mean3 + omega2);
    real predicted = variance2 + volatility;
    variance2 = inv(inv(predicted) + belief * (1 - belief));
    real change = variance2 * (u[t] - belief);
    mean2 += change;

    real share = volatility / predicted;
    real surprise = (variance2 + square(change)) / predicted - 1;
    real evidence = 0.5 * square(kappa) * share * (share + (2 * share - 1) * surprise);
    variance3 = inv(inv(variance3 + exp(omega3)) + evidence);
    if (!(variance3 > 0)) {
      reject("The third level's variance is not positive.");
    }
    mean3 += 0.5 * variance3 * kappa * share * surprise;
  }
}
