"""Draw a few slow subjects again, given each stored draw of a group that has converged.

In a large study, any long run lets some subject stray into a minor mode that its proposals did not
know. Running everyone again would only find the next such subject. Moving that subject within each
stored draw leaves the posterior invariant, and every draw is simply one more lane. A draw that the
moves cannot free stays where it was, so the diagnostics still see it.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.inference.mcmc.chains import Chains, Moves, Setting
from qqw_bayes.inference.mcmc.draws import Draws, evenly
from qqw_bayes.inference.mcmc.group import Group, log_group_density
from qqw_bayes.inference.mcmc.sweep import Frame
from qqw_bayes.inference.workers import Workers

_JUMPS = 4
# The group was drawn given the subjects as they were, so they may change it by no more than twice
# the Monte Carlo error of a converged fit. This is in posterior SDs.
LARGEST_PULL = 0.1


def redraw(
    draws: Draws,
    moves: Moves,
    passes: int,
    group: Group,
    frame: Frame,
    rng: np.random.Generator,
    workers: Workers,
) -> NDArray:
    """New draws of the subjects that `moves` names, shaped (chain, draw, coefficient, subject)."""
    assert draws.group
    every_state = draws.group

    def redraw_chain(task: tuple[int, np.random.Generator]) -> NDArray:
        chain, own_rng = task
        states = every_state.map(lambda array: array[chain])
        location = group.location(states)
        centre, shift, scale = (
            array[..., moves.subjects]
            for array in (location, *frame.shift_and_scale(location, states.spread))
        )
        setting = Setting(lambda z: log_group_density(z - centre, states), shift, scale)
        lanes = Chains(moves.likelihood, draws.z[chain][..., moves.subjects], False, own_rng)
        own = Moves(slice(None), moves.likelihood, moves.proposal)
        for _ in range(passes):
            lanes.jump(own, setting, _JUMPS)
            lanes.walk(own, setting)
            lanes.lunge(own, setting, states.spread)
            workers.advance(0)
        return lanes.z

    return np.array(workers.map(redraw_chain, list(enumerate(rng.spawn(len(draws.z))))))


def pull_on_group(draws: Draws, z: NDArray, subjects: NDArray, group: Group) -> float:
    """How far new draws of some subjects would move any group-level parameter, to first order."""
    assert draws.group
    states = draws.group.map(partial(evenly, count=None))
    centre, spread = group.location(states)[..., subjects], states.spread[..., None]
    both = np.array([(evenly(own, None) - centre) / spread for own in (z, draws.z[..., subjects])])
    weighted = states.inverse_correlation @ both

    def change(score: NDArray) -> NDArray:
        return (score[0] - score[1]).mean(axis=0)

    on_effects = change(weighted / spread)[group.effect_on] * group.regressors[:, subjects]
    pulls = [
        on_effects.sum(axis=1) * states.effect.std(axis=0),
        change(weighted * both).sum(axis=1) * np.log(states.spread).std(axis=0),
    ]
    if states.correlation is not None:
        pulls.append(change(weighted @ weighted.mT) * states.correlation.std(axis=0))
    return float(max(np.abs(pull).max() for pull in pulls))
