"""Parameter recovery for a named model of each classic task, in its default experiment.

python benchmarks/classic_recovery.py [MODEL ...]
"""

import sys

import qqw_bayes as qb

MODELS = (
    "alt_delta wcs_sql pearce_hall_scr kalman_exploration banditNarm_kalman_filter "
    "banditNarm_4par gng_m3 igt_pvl_delta igt_orl hgf_ibrb rlwm prl_fictitious pst_gainloss_Q "
    "confirmation rw+ddm"
)


def main(names):
    for name in names:
        task = "bandit" if "+" in name else None
        print(
            qb.recover(name, task, method="map", seed=1, cores=1, progress=False), "\n", flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS.split())
