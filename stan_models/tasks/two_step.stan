// The two-step task of Daw et al. (2011), for one subject: a first choice leads to one of two
// states, where the outcome is won. Option j leads to state j with probability `transition`.
functions {
  real rule_step(real goal, real value, real alpha) {
    return alpha * (goal - value);
  }
}
data {
  int<lower=0, upper=1> weighted;
  int<lower=1> n_trials;
  int<lower=1, upper=2> n_starts;
  int<lower=1, upper=2> n_finals;
  real<lower=0> outcome_scale;  // values are shares of this
  real<lower=0.5, upper=1> transition;
  array[n_trials] int<lower=0, upper=1> fresh;  // 1 where a block or context starts
  vector[n_trials] time;  // trials since then, from 1
  array[n_trials] int start_before;  // the last start, choice and side of the burn-in, or 0
  array[n_trials] int choice_before;
  array[n_trials] int left_before;
  array[n_trials] int<lower=1, upper=n_starts> state1;
  array[n_trials] int<lower=1, upper=2> left1;
  array[n_trials] int<lower=1, upper=2> choice1;
  array[n_trials] int<lower=1, upper=2> state2;
  array[n_trials] int<lower=1, upper=n_finals> choice2;
  vector[n_trials] outcome;
  array[n_trials] int<lower=0, upper=1> outcome_missing;
}
parameters {
  real<lower=0, upper=1> alpha;
  real<lower=0, upper=1> q0;
  real<lower=0, upper=1> eligibility;
  real<lower=0> beta;
  real<lower=0, upper=1> w;
  real beta_mb;
  real beta_mf;
  real<lower=0> beta2;
  real stickiness;
  real side_stickiness;
  real<lower=0, upper=1> forgetting_rate;
}
model {
  array[n_starts] vector[2] first_value;
  array[2] vector[n_finals] second_value;
  int last_start;
  int last_choice;
  int last_left;  // 1 if the last choice was on the left, -1 if on the right
  for (t in 1:n_trials) {
    if (fresh[t]) {
      first_value = rep_array(rep_vector(q0, 2), n_starts);
      second_value = rep_array(rep_vector(q0, n_finals), 2);
      last_start = start_before[t];
      last_choice = choice_before[t];
      last_left = left_before[t];
    }

    // Each term is the lead of option 1 over option 2.
    real planned = (2 * transition - 1) * (max(second_value[1]) - max(second_value[2]));
    real habit = first_value[state1[t], 1] - first_value[state1[t], 2];
    int repeats = (n_starts == 1 || state1[t] == last_start) * ((last_choice == 1) - (last_choice == 2));
    real pull = stickiness * repeats + side_stickiness * last_left * (3 - 2 * left1[t]);
    real lead = weighted ? beta * (outcome_scale * (w * planned + (1 - w) * habit) + pull)
        : outcome_scale * (beta_mb * planned + beta_mf * habit) + pull;
    choice1[t] ~ categorical_logit([lead, 0]');
    if (n_finals > 1) {
      choice2[t] ~ categorical_logit((weighted ? beta : beta2) * outcome_scale * second_value[state2[t]]);
    }

    // The first stage learns from the state that it reached and, by eligibility, from the outcome.
    if (!outcome_missing[t]) {
      real reached = second_value[state2[t], choice2[t]];
      real first_change = rule_step(reached, first_value[state1[t], choice1[t]], alpha);
      real second_change = rule_step(outcome[t] / outcome_scale, second_value[state2[t], choice2[t]], alpha);
      first_value[state1[t], choice1[t]] += first_change + eligibility * second_change;
      second_value[state2[t], choice2[t]] += second_change;
    }
    for (k in 1:2) {
      for (j in 1:n_starts) {
        first_value[j, k] += forgetting_rate * (j != state1[t] || k != choice1[t]) * (q0 - first_value[j, k]);
      }
      for (j in 1:n_finals) {
        second_value[k, j] += forgetting_rate * (k != state2[t] || j != choice2[t]) * (q0 - second_value[k, j]);
      }
    }
    last_start = state1[t];
    last_choice = choice1[t];
    last_left = choice1[t] == left1[t] ? 1 : -1;
  }
}
