"""How well a small recurrent network predicts the choices of subjects that it never saw.

    PYTHON_WITH_JAX recurrent_network.py TABLE

A gated recurrent unit (Cho et al., 2014) reads a subject's trials, one context after another, so
it can learn both the values and what kind of person this is. Subjects are split into five folds.
For each, three networks learn from three other folds and stop where a fourth is predicted best, and
their probabilities are averaged. It prints each subject's held-out log-likelihood.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.example_libraries.optimizers import adam

UNITS, FOLDS, NETWORKS, STEPS, INPUTS = 8, 5, 3, 400, 5


def sequences(table):
    """Shaped (subject, trial, ...): what came before, the choice as 1 or -1, and if it counts."""
    table = table.dropna(subset="choice").sort_values(["subject", "block", "context", "trial"])
    choice = 3 - 2 * table["choice"]
    outcome = (2 * table["outcome"] - 1).fillna(0)
    scored = 1 - table.get("forced", 0 * choice)
    runs = [table[x] for x in ("subject", "block", "context")]
    last, paid = (x.groupby(runs).shift(fill_value=0) for x in (choice, outcome))
    columns = [last, last * paid, paid, last == 0, np.log1p(table.groupby(runs).cumcount()) / 4]
    rows = np.column_stack([*columns, choice, scored]).astype("float32")
    subject, ids = pd.factorize(table["subject"])
    place = table.groupby("subject").cumcount().to_numpy()
    padded = np.zeros((len(ids), place.max() + 1, rows.shape[1]), "float32")
    padded[subject, place] = rows
    return ids, padded


def log_probabilities(weights, data):
    def step(state, seen):
        keep, reset = jnp.split(jax.nn.sigmoid(seen @ weights[0] + state @ weights[1]), 2, axis=1)
        new = jnp.tanh(seen @ weights[2] + (reset * state) @ weights[3])
        state = keep * state + (1 - keep) * new
        return state, state @ weights[4]

    inputs = jnp.concatenate([data[..., :INPUTS], jnp.ones((*data.shape[:2], 1))], axis=2)
    _, logits = jax.lax.scan(step, jnp.zeros((len(data), UNITS)), inputs.swapaxes(0, 1))
    return jax.nn.log_sigmoid(logits.T * data[..., INPUTS]) * data[..., -1]


@jax.jit
def trained(key, data, teaching, stopping):
    """Every subject's log probabilities, at the step that predicted the stopping subjects best."""
    shapes = [(INPUTS + 1, 2 * UNITS), (UNITS, 2 * UNITS), (INPUTS + 1, UNITS), (UNITS, UNITS)]
    pairs = zip(jax.random.split(key, 5), [*shapes, (UNITS,)], strict=True)
    start, update, weights_of = adam(0.02)
    state = start([0.3 * jax.random.normal(own, shape) for own, shape in pairs])

    def loss(weights):
        scores = log_probabilities(weights, data)
        return -scores.mean(axis=1) @ teaching / teaching.sum(), scores

    def step(carried, number):
        state, best = carried
        slopes, scores = jax.grad(loss, has_aux=True)(weights_of(state))
        better = (scores - best).sum(axis=1) @ stopping > 0
        return (update(number, slopes, state), jnp.where(better, scores, best)), None

    worst = jnp.full(data.shape[:2], -9.0)
    return jax.lax.scan(step, (state, worst), jnp.arange(STEPS))[0][1]


def main(path):
    ids, data = sequences(pd.read_csv(path, dtype={"subject": str}))
    fold = np.random.default_rng(1).permutation(len(ids)) % FOLDS
    held_out = np.zeros(len(ids))
    for tested in range(FOLDS):
        scores = []
        for network in range(NETWORKS):
            stopping = fold == (tested + 1 + network) % FOLDS
            teaching = (fold != tested) & ~stopping
            key = jax.random.key(tested * NETWORKS + network)
            scores.append(trained(key, data, 1.0 * teaching, 1.0 * stopping))
        held_out[fold == tested] = np.log(np.exp(scores).mean(axis=0)).sum(axis=1)[fold == tested]
    print(json.dumps(dict(zip(ids, held_out.tolist(), strict=True))))


if __name__ == "__main__":
    main(sys.argv[1])
