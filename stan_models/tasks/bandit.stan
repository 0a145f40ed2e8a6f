// A bandit, for one subject: choose an option by a softmax, see its outcome, and learn.
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }
}
data {
  int<lower=0, upper=1> fictive;
  int<lower=0, upper=1> confirmation;
  int<lower=0, upper=1> ddm;
  int<lower=0, upper=1> jointly;  // score a choice and its time in one term, which is quicker
  int<lower=1> n_trials;
  int<lower=2> n_options;
  real<lower=0> outcome_scale;  // values are shares of this
  real outcome_sum;  // of the lowest and the highest
  array[n_trials] int<lower=0, upper=1> fresh;  // 1 where a block or context starts
  vector[n_trials] time;  // trials since then, from 1
  array[n_trials] vector[n_options] offered;  // 1 for each option on offer, else 0
  array[n_trials] int n_offered;
  array[n_trials] int option1;
  array[n_trials] int option2;
  array[n_trials] int<lower=0, upper=1> forced;
  array[n_trials] int<lower=1, upper=n_options> choice;
  vector[n_trials] outcome;
  array[n_trials] int<lower=0, upper=1> outcome_missing;
  vector[n_trials] outcome_unchosen;
  array[n_trials] int<lower=0, upper=1> outcome_unchosen_missing;
  vector[n_trials] rt;
  array[n_trials] int<lower=0, upper=1> rt_missing;
}
parameters {
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1> q0;
  real<lower=0> beta;
  real<lower=0, upper=1> kernel_rate;
  real kernel_weight;
  real bias;
  real<lower=0, upper=1> lapse;
  real<lower=0, upper=1> forgetting_rate;
  real<lower=0, upper=1> fictive_weight;
  real<lower=0> loss_weight;
  real bonus;
  real<lower=0> separation;
  real<lower=0> delay;
}
model {
  vector[n_options] value;
  vector[n_options] kernel;  // a trace of recent choices
  vector[n_options] visits;
  for (t in 1:n_trials) {
    if (fresh[t]) {
      value = rep_vector(q0, n_options);
      kernel = rep_vector(0, n_options);
      visits = rep_vector(0, n_options);
    }

    vector[n_options] utility = beta * outcome_scale * value + kernel_weight * kernel;
    utility += bonus * inv_sqrt(1 + visits);
    utility -= 1e100 * (1 - offered[t]);  // no chance unless on offer; Stan refuses an infinity
    utility[option1[t]] += bias;
    if (jointly && !forced[t] && !rt_missing[t]) {
      real lead = utility[choice[t]] - utility[option1[t] + option2[t] - choice[t]];
      target += log(diffusion_density(rt[t], separation, delay, lead, lapse));
    } else if (!forced[t]) {
      choice[t] ~ categorical((1 - lapse) * softmax(separation * utility) + lapse * offered[t] / n_offered[t]);
      if (ddm && !rt_missing[t]) {
        real drift = utility[choice[t]] - utility[option1[t] + option2[t] - choice[t]];
        rt[t] ~ diffusion(separation, delay, drift, lapse);
      }
    }

    for (k in 1:n_options) {
      value[k] += forgetting_rate * (k != choice[t] && (outcome_unchosen_missing[t] || offered[t, k] == 0)) * (q0 - value[k]);
    }
    if (!outcome_missing[t]) {
      real goal = (outcome[t] < 0 ? loss_weight : 1) * outcome[t] / outcome_scale;
      real change = rule_step(goal, value[choice[t]], alpha);
      value[choice[t]] += change;
    }
    if (!outcome_unchosen_missing[t] || fictive && !outcome_missing[t]) {
      int other = option1[t] + option2[t] - choice[t];
      real forgone = fictive && outcome_unchosen_missing[t] ? outcome_sum - outcome[t] : outcome_unchosen[t];
      real other_goal = (forgone < 0 ? loss_weight : 1) * forgone / outcome_scale;
      real other_change = rule_step(confirmation ? 2 * value[other] - other_goal : other_goal, value[other], alpha);
      real share = outcome_unchosen_missing[t] ? fictive_weight : 1;
      value[other] += share * (confirmation ? -other_change : other_change);
    }
    visits[choice[t]] += 1;
    kernel -= kernel_rate * (offered[t] .* kernel);
    kernel[choice[t]] += kernel_rate;
  }
}
