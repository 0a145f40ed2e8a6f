"""Plain scalar versions of every rule and task, written from their equations, to test against."""

import math

import numpy as np
from scipy.special import expit, log_ndtr, logit


class Learner:
    """One value, on the outcomes' own scale, and what its rule remembers."""

    def __init__(self, rule, p, scale=1.0, guarded=False, log_odds=False):
        self.rule, self.p, self.scale = rule, p, scale
        self.guarded, self.log_odds = guarded, log_odds
        self.value = p.get("q0", 0.5) * scale
        self.variance, self.volatility = p.get("omega"), p.get("volatility0")
        self.attention, self.count = p.get("associability0", 1), p.get("experience0", 0)

    def step(self, goal, time):
        p, value, error = self.p, self.value, goal - self.value
        if self.rule == "rw":
            return p["alpha"] * error
        if self.rule == "rw_decay":
            return p.get("alpha", 1) * math.exp(-time / p["decay_time"]) * error
        if self.rule == "rw_asym":
            return p["alpha_pos" if error > 0 else "alpha_neg"] * error
        if self.rule == "linear":
            return p["a"] * goal - p["b"] * value
        if self.rule == "pearce_hall":
            rate = p["kappa"] * self.attention
            self.attention += p["eta"] * (abs(error) / self.scale - self.attention)
            return rate * error
        if self.rule == "ewa":
            past, self.count = p["phi"] * self.count * value, p["rho"] * self.count + 1
            return (past + goal) / self.count - value
        if self.rule == "kalman":
            before, total = self.variance, self.variance + self.volatility
            gain = total / (total + p["omega"])
            change = (math.sqrt(total) if self.log_odds else gain) * error
            self.variance = (1 - gain) * total
            surprise = (change / self.scale) ** 2 + before + self.variance - 2 * (1 - gain) * before
            self.volatility += p["volatility_rate"] * (surprise - self.volatility)
            return change
        decay = p["b"] * self.scale * abs(value / self.scale) ** p.get("exponent", 2)
        if self.guarded:
            decay = math.copysign(min(abs(value), decay), value)
        return p["a"] * goal - decay


def _split(model):
    rule, *options = model.split("+")
    return rule, set(options)


def report(table, model, p):
    rule, options = _split(model)
    on_logit = "logit" in options or (rule == "kalman" and "probability" not in options)
    total = 0.0
    for _, block in table.groupby("block"):
        learner, last = Learner(rule, p, log_odds=on_logit), None
        log_odds = logit(learner.value)
        for time, row in enumerate(block.itertuples(), start=1):
            if not math.isnan(row.outcome):
                change = learner.step(row.outcome, time)
                log_odds += change
                learner.value = (
                    expit(log_odds) if on_logit else min(1, max(0, learner.value + change))
                )
            if math.isnan(row.report):
                continue
            mean = expected = 0.5 + p.get("bias", 0) + p.get("gain", 1) * (learner.value - 0.5)
            sd = p["sigma"]
            if last and "iid" not in options:
                carry = p["autocorrelation"] ** (time - last[0])
                mean, sd = mean + carry * last[1], sd * math.sqrt(1 - carry**2)
            last = time, row.report - expected
            if "iid" in options or 0.005 <= row.report <= 0.995:
                total -= ((row.report - mean) / sd) ** 2 / 2 + math.log(sd * math.sqrt(math.tau))
            else:
                total += log_ndtr((0.005 - mean) / sd if row.report < 0.5 else (mean - 0.995) / sd)
    return total


def wiener(time, separation, drift):
    """The density of reaching the upper bound from midway, by Feller's series."""
    if time <= 0:
        return 0.0
    k = np.arange(1, 400)
    series = k * np.exp(-((k * np.pi / separation) ** 2) * time / 2) * np.sin(k * np.pi / 2)
    tilt = math.exp(drift * separation / 2 - drift**2 * time / 2)
    return np.pi / separation**2 * tilt * series.sum()


def _log_softmax(utilities, chosen):
    return utilities[chosen] - np.logaddexp.reduce(utilities)


def bandit(table, model, p, n_options=2, scale=1.0):
    rule, _ = _split(model)
    total = 0.0
    for _, run in table.groupby(["block", "context"]):
        arms = [Learner(rule, p, scale, guarded=True) for _ in range(n_options)]
        traces, last = [0.0] * n_options, None
        for time, row in enumerate(run.itertuples(), start=1):
            if math.isnan(row.choice):
                continue
            chosen = int(row.choice) - 1
            if rule == "random":
                chance = p["p_first"] if chosen == 0 else (1 - p["p_first"]) / (n_options - 1)
            elif rule == "wsls":
                planned = 1 / n_options
                if last and not math.isnan(last[1]):
                    stays = chosen == last[0]
                    planned = stays if last[1] > scale / 2 else (not stays) / (n_options - 1)
                chance = (1 - p["epsilon"]) * planned + p["epsilon"] / n_options
            else:
                utilities = [
                    p.get("beta", 0) * arm.value + p.get("kernel_weight", 0) * trace
                    for arm, trace in zip(arms, traces, strict=True)
                ]
                utilities[0] += p.get("bias", 0)
                chance = math.exp(_log_softmax(utilities, chosen))
            total += math.log((1 - p.get("lapse", 0)) * chance + p.get("lapse", 0) / n_options)
            last = chosen, row.outcome
            traces = [
                c + p.get("kernel_rate", 0) * ((k == chosen) - c) for k, c in enumerate(traces)
            ]
            shown = {1 - chosen: getattr(row, "outcome_unchosen", math.nan), chosen: row.outcome}
            for arm, outcome in shown.items():
                if "beta" in p and not math.isnan(outcome):
                    arms[arm].value += arms[arm].step(outcome, time)
    return total


def two_step(table, model, p, transition=0.7):
    rule, options = _split(model)
    total = 0.0
    for _, block in table.groupby("block"):
        first = [Learner(rule, p, guarded=True) for _ in range(2)]
        second = [[Learner(rule, p, guarded=True) for _ in range(2)] for _ in range(2)]
        last_choice = last_left = None
        for time, row in enumerate(block.itertuples(), start=1):
            if math.isnan(row.choice2):
                continue
            choice, state, final = int(row.choice1) - 1, int(row.state2) - 1, int(row.choice2) - 1
            best = [max(arm.value for arm in arms) for arms in second]
            utilities = []
            for k in (0, 1):
                planned = transition * best[k] + (1 - transition) * best[1 - k]
                sticky = p["stickiness"] * (k == last_choice)
                if "side" in options:
                    sticky += p["side_stickiness"] * ((k + 1 == row.left1) == last_left)
                if "weighted" in options:
                    mixed = p["w"] * planned + (1 - p["w"]) * first[k].value
                    utilities.append(p["beta"] * (mixed + sticky))
                else:
                    utilities.append(
                        p["beta_mb"] * planned + p["beta_mf"] * first[k].value + sticky
                    )
            weight = p["beta" if "weighted" in options else "beta2"]
            total += _log_softmax(utilities, choice)
            total += _log_softmax([weight * arm.value for arm in second[state]], final)
            last_choice, last_left = choice, choice + 1 == row.left1
            if not math.isnan(row.outcome):
                reached = second[state][final]
                early, late = (
                    first[choice].step(reached.value, time),
                    reached.step(row.outcome, time),
                )
                first[choice].value += early + p["eligibility"] * late
                reached.value += late
    return total
