import dataclasses
import random
import shutil

import pytest
import safetensors.numpy

from mbrl_core import places
from mbrl_core.errors import BookError
from mbrl_core.experiments.algorithms import ALGORITHMS
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.files import write_atomically
from mbrl_core.experiments.published import check_published, published_experiments
from mbrl_core.experiments.runner import get_runs, get_sweep
from mbrl_core.experiments.runs import Run
from mbrl_core.experiments.store import Store

QUICK = {"steps": 60, "warmup_steps": 20, "evaluation_period": 20, "width": 8, "batch_size": 8}


def quick(**changes):
    return Experiment.of("sac", "PointMass-v0", "paper", **QUICK | changes)


def get(experiment, seed=0, **options):
    """A run, and whether it was computed."""
    said = []
    (run,) = get_runs(experiment, [seed], say=said.append, **options)
    return run, said[0].startswith("Computing")


def revise(monkeypatch, name, **changes):
    monkeypatch.setitem(ALGORITHMS, name, dataclasses.replace(ALGORITHMS[name], **changes))


def test_a_run_is_computed_once_and_comes_back_whole():
    (first, computed), (second, again) = get(quick()), get(quick())
    assert (computed, again) == (True, False)
    assert (second.metrics, second.settings) == (first.metrics, first.settings)
    assert all((second.arrays[name] == array).all() for name, array in first.arrays.items())
    assert {"mbrl-book", "torch", "processor", "precision"} <= second.machine.keys()
    assert not list(places.own_runs().rglob("*.checkpoint"))


def test_what_is_keyed_and_what_is_not():
    first, _ = get(quick())
    assert not get(quick(discount=0.99, precision="bfloat16"))[1]
    assert get(quick(), recompute=True)[1]
    for run, computed in (get(quick(discount=0.5)), get(quick(), seed=1)):
        assert computed
        assert run.metrics["critic_loss"] != first.metrics["critic_loss"]


def test_a_longer_run_serves_a_shorter_request_with_the_same_numbers():
    get(quick())
    (cut, computed), (short, _) = get(quick(steps=40)), get(quick(steps=40), recompute=True)
    assert not computed
    assert cut.metrics["return"] == short.metrics["return"]
    assert list(get(quick(steps=50))[0].metrics["return"]) == [20, 40, 50]
    assert get(quick(steps=80))[1]
    assert len(Store(places.own_runs()).runs()) == 4  # none replaced another


@pytest.mark.parametrize(
    "change", [{"revision": 99}, {"presets": lambda task: {"paper": {"discount": 0.5}}}]
)
def test_a_stale_run_is_never_served(change, monkeypatch):
    get(quick())
    revise(monkeypatch, "sac", **change)
    assert get(quick())[1]


def test_a_new_setting_orphans_nothing(monkeypatch):
    class Extended(ALGORITHMS["sac"].settings):
        novelty: int = 0

    get(quick())
    revise(monkeypatch, "sac", settings=Extended)
    assert not get(quick())[1]


def test_recomputing_leaves_the_published_run_alone():
    experiment = Experiment.of("world-model", "CartPole-v1", "paper")
    path = Store(places.published_runs()).path(experiment, 0)
    before = path.read_bytes()
    assert (get(experiment)[1], get(experiment, recompute=True)[1]) == (False, True)
    assert path.read_bytes() == before
    assert Store(places.own_runs()).path(experiment, 0).exists()


def test_seeds_in_parallel_equal_seeds_alone():
    together = get_runs(quick(), [1, 0], jobs=2)
    assert [run.seed for run in together] == [1, 0]
    assert together[0].metrics["return"] == get(quick(), 1, recompute=True)[0].metrics["return"]


def test_a_failed_seed_is_reported_and_the_others_finish(monkeypatch):
    def run(task, settings, seed, progress):
        if seed == 0:
            raise BookError("It diverged.")
        return {}

    revise(monkeypatch, "sac", run=run)
    with pytest.raises(BookError, match=r"Seed 0 .* It diverged"):
        get_runs(quick(), [0, 1], jobs=1)
    assert [run.seed for run in Store(places.own_runs()).runs()] == [1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-9], "damaged"),
        (lambda whole: safetensors.numpy.save({}), "not written by mbrl-book"),
        (lambda whole: whole.replace(b'"format":"1"', b'"format":"9"'), "upgrade"),
    ],
)
def test_an_unreadable_file_is_named(damage, message):
    get(quick())
    path = Store(places.own_runs()).path(quick(), 0)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(BookError, match=f"{path.name}.*{message}"):
        get(quick())


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def fill_the_disk(path):
        path.write_text("half")
        raise OSError("No space left on device")

    (tmp_path / "run").write_text("old")
    with pytest.raises(BookError, match="No space"):
        write_atomically(tmp_path / "run", fill_the_disk)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"update_per_step": 2}, "nearest is 'updates_per_step'"),
        ({"steps": 1.5}, "'steps' cannot be 1.5"),
        ({"steps": True}, "'steps' cannot be True"),
        ({"learning_rate": float("nan")}, "'learning_rate' cannot be nan"),
        ({"members": 3}, "5 elites among 3"),
    ],
)
def test_a_bad_setting_is_refused(changes, message):
    with pytest.raises(BookError, match=message):
        Experiment.of("mbpo", "Hopper-v4", "paper", **changes)


def test_the_published_store_holds_the_published_runs_and_nothing_else():
    store = Store(places.published_runs())
    wanted = {store.path(each, seed) for each, seeds in published_experiments() for seed in seeds}
    assert set(store.root.glob("*/*/*/*.safetensors")) == wanted
    assert sum(path.stat().st_size for path in wanted) < 25e6
    assert all("+g" in Run.read(path).machine["mbrl-book"] for path in wanted)  # the commit


def test_a_missing_or_stale_published_run_names_its_command(tmp_path, monkeypatch):
    copy = tmp_path / places.PUBLISHED
    shutil.copytree(places.published_runs(), copy, ignore=shutil.ignore_patterns(".*"))
    check_published(tmp_path)
    next(copy.glob("nfq/*/*/seed3-*")).unlink()
    with pytest.raises(BookError, match="train nfq --task CartPole-v1 --preset paper --seeds 3 "):
        check_published(tmp_path)
    revise(monkeypatch, "mbro", revision=99)
    with pytest.raises(BookError, match=r"train mbro .* --seeds 0,1,2,3,4,5,6,7,8,9 "):
        check_published(tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_any_order_of_requests_gets_what_a_fresh_store_would_compute(seed, tmp_path):
    choose = random.Random(seed).choice
    for request in range(12):
        changes = {"steps": choose([20, 30, 40, 60]), "discount": choose([0.5, 0.99])}
        experiment, wanted = quick(**changes, evaluation_episodes=1), choose([1, 10, 11])
        served, _ = get(experiment, wanted, recompute=choose([False, False, True]))
        fresh, _ = get(experiment, wanted, store=tmp_path / str(request))
        for name in fresh.metrics.keys() - {"cpu_seconds"}:
            assert served.metrics[name] == fresh.metrics[name]


def test_a_sweep_loads_some_runs_and_computes_the_rest_in_order():
    get(quick(discount=0.5), seed=1)
    experiments, said = [quick(discount=0.9), quick(discount=0.5)], []
    found = get_sweep(experiments, [1, 0], jobs=1, say=said.append)
    assert [[(r.settings["discount"], r.seed) for r in runs] for runs in found] == [
        [(0.9, 1), (0.9, 0)],
        [(0.5, 1), (0.5, 0)],
    ]
    assert said[1].startswith("Computing 3 runs")
    with pytest.raises(BookError, match="count as the same run"):
        get_sweep([quick(precision="float32"), quick(precision="bfloat16")], [0])
