"""One delta-rule learner, written in the styles that programs in the wild have, and its oracle."""

import numpy as np
import pandas as pd

DATA = "data { int N; array[N] int<lower=1, upper=2> choice; vector[N] reward; }\n"
PARAMETERS = "parameters { real<lower=0, upper=1> alpha; real<lower=0> beta; }\n"
HEAD = DATA + PARAMETERS
PRIORS = "alpha ~ beta(2, 2); beta ~ gamma(4, 1);\n"
START = "vector[2] Q = rep_vector(0, 2);\n"
LEARN = "Q[choice[t]] += alpha * (reward[t] - Q[choice[t]]);\n"
SCORE = "choice[t] ~ categorical_logit(beta * Q);\n"
LEAD = "beta * (Q[2] - Q[1])"


def looping(body, before="", after="", head=HEAD):
    return f"{head}model {{\n{PRIORS}{START}{before}\nfor (t in 1:N) {{\n{body}}}\n{after}}}\n"


def stored(after, declared="vector[N] lead;", each=f"lead[t] = {LEAD};", head=HEAD):
    """The loop in transformed parameters, and the scoring after it."""
    return f"""{head}transformed parameters {{ {declared}
      {{ {START} for (t in 1:N) {{ {each} {LEARN} }} }} }}
      model {{ {PRIORS} {after} }}"""


def function(signature, term, ending, call):
    return f"""functions {{ {signature} {{ {START} real total = 0;
        for (t in 1:size(choice)) {{ {term} {LEARN} }} {ending} }} }}
      {HEAD} model {{ {PRIORS} {call} }}"""


ARGUMENTS = "(array[] int choice, vector reward, real alpha, real beta)"
ADDING = "total += categorical_logit_lpmf(choice[t] | beta * Q);"
RECODED = """transformed data { array[N] int y;
  for (n in 1:N) { if (choice[n] == 2) y[n] = 1; else y[n] = 0; } }"""

STYLES = {
    "tilde": looping(SCORE + LEARN),
    "removed syntax": """# A model from 2015
        data { int<lower=1> nT; int choice[nT]; real reward[nT]; }
        parameters { real<lower=0, upper=1> alpha; real<lower=0> beta; }
        model { vector[2] Q[nT + 1];
          Q[1] <- rep_vector(0, 2);  # 学習
          alpha ~ beta(2, 2); beta ~ gamma(4, 1);
          for (i in 1:nT) {
            increment_log_prob(categorical_logit_log(choice[i], beta * Q[i]));
            Q[i + 1] <- Q[i];
            Q[i + 1, choice[i]] <- Q[i, choice[i]] + alpha * (reward[i] - Q[i, choice[i]]);
          } }""",
    "formula": looping("target += beta * Q[choice[t]] - log(sum(exp(beta * Q)));" + LEARN),
    "branches": looping(
        f"real p = inv_logit({LEAD}); if (choice[t] == 2) target += log(p);"
        f"else target += log1m(p); {LEARN}"
    ),
    "shifted choice": looping(f"choice[t] - 1 ~ bernoulli_logit({LEAD});" + LEARN),
    "running total": looping(
        "total = total + log_softmax(beta * Q)[choice[t]];" + LEARN,
        "real total; total = 0;",
        "target += total;",
    ),
    "vector of terms": stored(
        "target += sum(ll);",
        "vector[N] ll;",
        "ll[t] = categorical_logit_lpmf(choice[t] | beta * Q);",
    ),
    "second loop": stored("for (n in 1:N) choice[n] - 1 ~ bernoulli(inv_logit(lead[n]));"),
    "vectorised": stored("y ~ bernoulli_logit(lead);", head=DATA + RECODED + PARAMETERS),
    "slices": stored(
        "y[1] ~ bernoulli(0.5); y[2:N] ~ bernoulli(inv_logit(lead[2:N]));",
        head=DATA + RECODED + PARAMETERS,
    ),
    "function": function(
        f"real learner{ARGUMENTS}",
        ADDING,
        "return total;",
        "target += learner(choice, reward, alpha, beta);",
    ),
    "own density": function(
        f"real learner_lpmf{ARGUMENTS}",
        ADDING,
        "return total;",
        "choice ~ learner(reward, alpha, beta);",
    ),
    "lp function": function(
        f"void learner_lp{ARGUMENTS}", SCORE, "", "learner_lp(choice, reward, alpha, beta);"
    ),
    "padded column": looping(SCORE + LEARN).replace("vector[N] reward", "vector[N + 1] reward"),
    "previous trial": looping(
        "if (t > 1) Q[choice[t - 1]] += alpha * (reward[t - 1] - Q[choice[t - 1]]);" + SCORE
    ),
    "next trial": f"""{HEAD} model {{ {PRIORS} {START} choice[1] ~ categorical([0.5, 0.5]');
        for (t in 1:N - 1) {{ {LEARN} choice[t + 1] ~ categorical_logit(beta * Q); }} }}""",
    "switch": f"""{DATA} transformed data {{ int prior_only = 0; }} {PARAMETERS}
        model {{ {PRIORS} if (!prior_only) {{ {START} for (t in 1:N) {{ {SCORE} {LEARN} }} }} }}""",
    "one pass": f"""{HEAD} model {{ {PRIORS}
        for (i in 1:1) {{ {START} for (t in 1:40) {{ {SCORE} {LEARN} }} }} }}""",
    "literal length": looping(SCORE + LEARN).replace("int N;", "").replace("N", "40"),
    "blocks by trials": """
        data { int B; int T; array[B, T] int choice; matrix[B, T] reward; }
        parameters { real<lower=0, upper=1> alpha; real<lower=0> beta; }
        model { vector[2] Q = [0, 0]'; alpha ~ beta(2, 2); beta ~ gamma(4, 1);
          for (b in 1:B) for (t in 1:T) {
            choice[b, t] ~ categorical_logit(beta * Q);
            Q[choice[b][t]] += alpha * (reward[b, t] - Q[choice[b, t]]);
          } }""",
    "our names": looping(SCORE + LEARN, "real subject = k * z; real inputs = subject;")
    .replace("int N;", "int N; int k; real z;")
    .replace("* Q);", "* Q + inputs);"),
}
# The kernel has no inverse.
THROUGH_STANLI = looping(
    "choice[t] ~ categorical_logit(beta * inverse(diag_matrix([1, 1]')) * Q);\n" + LEARN
)
EARLY_RETURN = """functions { void score_lp(int choice, vector utility) {
  if (choice == 2) { choice ~ categorical_logit(utility); return; }
  1 ~ categorical_logit(utility); } }""" + looping("score_lp(choice[t], beta * Q);" + LEARN)
HIDDEN = looping(
    "chance *= softmax(beta * Q)[choice[t]];" + LEARN, "real chance = 1;", "target += log(chance);"
)


def chances(table, alpha, beta):
    """Each row's probability of option 2. Parameters are numbers, or one for each row."""
    alpha, beta = (np.broadcast_to(x, len(table)) for x in (alpha, beta))
    found, values = np.empty(len(table)), {}
    for k, row in enumerate(table.itertuples()):
        q = values.setdefault((row.subject, getattr(row, "session", 0)), [0.0, 0.0])
        found[k] = 1 / (1 + np.exp(beta[k] * (q[0] - q[1])))
        q[int(row.choice) - 1] += alpha[k] * (row.reward - q[int(row.choice) - 1])
    return found


def terms(table, alpha, beta):
    second = chances(table, alpha, beta)
    return pd.Series(np.log(np.where(table["choice"] == 2, second, 1 - second)), table.index)


def study(subjects=3, trials=40, seed=0, alpha=0.4, beta=3.0):
    """Learners on a bandit whose better option changes every ten trials."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        q = np.zeros(2)
        for trial in range(trials):
            choice = int(rng.random() < 1 / (1 + np.exp(beta * (q[0] - q[1]))))
            reward = int(rng.random() < (0.8 if choice == trial // 10 % 2 else 0.2))
            q[choice] += alpha * (reward - q[choice])
            rows.append((f"s{subject}", trial + 1, choice + 1, reward))
    return pd.DataFrame(rows, columns=["subject", "trial", "choice", "reward"])
