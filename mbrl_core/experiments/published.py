"""The runs that come with the book, and the check that all of them are stored and current."""

from pathlib import Path

from mbrl_core import places
from mbrl_core.cartpole import CARTPOLE
from mbrl_core.errors import BookError
from mbrl_core.experiments.ablations import ARMS, arm
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.store import Store
from mbrl_core.studies.testbeds import TESTBEDS
from mbrl_core.studies.trust import SCENES

RIVALS = ("mve", "steve", "slbo")


def published_experiments() -> list[tuple[Experiment, range]]:
    """Each published experiment with its seeds, which always run from 0 with none left out."""
    cartpole = [
        Experiment.of(algorithm, CARTPOLE, "paper")
        for algorithm in ("world-model", "rollouts", "mbro", "fqe", "nfq", "bsf-nfq")
    ] + [
        Experiment.of(algorithm, CARTPOLE, "paper", policy=policy, **changes)
        for algorithm, changes in (("mbro", {}), ("fqe", {"iterations": 500}))
        for policy in ("learned", "weak")
    ]
    cartpole += [Experiment.of(algorithm, CARTPOLE, "fast") for algorithm in ("mbro", "bsf-nfq")]
    return [
        *((experiment, range(10)) for experiment in cartpole),
        (Experiment.of("mbpo", "Hopper-v4", "fast"), range(5)),
        (Experiment.of("mbpo", "Walker2d-v4", "fast"), range(3)),
        (Experiment.of("sac", "Hopper-v4", "paper"), range(3)),
        (Experiment.of("sac", "Walker2d-v4", "paper"), range(3)),
        *((Experiment.of(rival, "Hopper-v4", "fast"), range(3)) for rival in RIVALS),
        *((Experiment.of(rival, "Walker2d-v4", "fast"), range(3)) for rival in ("steve", "slbo")),
        (Experiment.of("dhmbpo", "Hopper-v4", "fast"), range(5)),
        (Experiment.of("dhmbpo", "Walker2d-v4", "fast"), range(5)),
        (Experiment.of("dhmbpo", "Hopper-v4", "fast", distribution_horizon=0), range(3)),
        (Experiment.of("dhmbpo", "Hopper-v4", "fast", training_horizon=1), range(3)),
        (Experiment.of("dhmbpo", "HalfCheetah-v4", "fast"), range(3)),
        *((arm(name, "Hopper-v4"), range(3)) for name, changes in ARMS.items() if changes),
        (arm("the replication's model", "Walker2d-v4"), range(3)),
        (Experiment.of("model-recipes", "Walker2d-v4", "fast"), range(3)),
        *(
            (Experiment.of(algorithm, "InvertedPendulum-v4", "fast", steps=5000), range(3))
            for algorithm in ("sac", *RIVALS)
        ),
        *((Experiment.of("trust", task, "fast"), range(5)) for task in SCENES),
        *((Experiment.of("track-record", task, "fast"), range(3)) for task in TESTBEDS),
    ]


def check_published(book: Path) -> None:
    """Fail on the first experiment with a missing or stale run, and say how to remake it."""
    store = Store(book / places.PUBLISHED)
    for experiment, seeds in published_experiments():
        if missing := [seed for seed in seeds if store.find(experiment, seed) is None]:
            raise BookError(
                f"A published run of {experiment} is missing or stale; remake it with "
                f"`{experiment.command(missing)} --store {places.PUBLISHED.as_posix()}`."
            )
