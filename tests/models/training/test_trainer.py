import copy
import itertools
import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from bandwise import BandwiseError
from bandwise.models.contract import FitOptions
from bandwise.models.registry import model_spec
from bandwise.models.training import checkpoint, trainer
from bandwise.models.training.objective import Objective
from bandwise.models.training.patches import Patches
from bandwise.models.training.samples import Epoch, Samples, held_out
from bandwise.models.training.schedule import Schedule
from bandwise.networks.spec import Recipe
from tests.training import Hooked, Small, fit, same_weights, training, whole_scene

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def numbered(count, side=1):
    features = torch.arange(count * side * side, dtype=torch.float32)[:, None]
    return Patches(features, torch.arange(count * side).view(count, side) * side)


def accuracy(result, data):
    classes = result.classifier.score(*whole_scene(result.classifier, data.scene)).classes
    return np.mean(classes[data.labels.flat] == data.labels.targets)


@pytest.mark.parametrize("device", DEVICES)
def test_a_seed_fixes_the_result_and_the_callers_generator_is_left_alone(device):
    data, options = training(), FitOptions(device=device)
    before = torch.get_rng_state()
    with torch.no_grad():
        first = fit(data, options=options)
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(3)
    assert same_weights(first, fit(data, options=options))
    assert not same_weights(first, fit(data, options=replace(options, seed=1)))
    assert accuracy(first, data) > 0.95


@pytest.mark.parametrize(("count", "size"), [(1025, 256), (3, 2), (2, 64), (7, 2), (64, 32)])
def test_batches_are_even_and_cover_each_sample_once(count, size):
    epoch = Epoch(numbered(count), size, "none", np.random.default_rng(0))
    sizes = [len(members) for members in epoch.members]
    assert max(sizes) - min(sizes) <= 1
    assert 2 <= min(sizes) <= max(sizes) <= max(size, 3)
    assert sorted(torch.cat(epoch.members).tolist()) == list(range(count))


@pytest.mark.parametrize(("augmentation", "kinds"), [("flips", 4), ("flips-and-turns", 6)])
def test_augmentation_moves_pixels_within_their_patch(augmentation, kinds):
    epoch = Epoch(numbered(200, 3), 200, augmentation, np.random.default_rng(0))
    moved = epoch.cut(0)[:, 0] - 9 * epoch.members[0][:, None, None]
    grid = torch.arange(9.0).view(3, 3)
    allowed = [grid, grid.flip(0), grid.flip(1), grid.rot90(2), grid.rot90(1), grid.rot90(3)]
    assert torch.equal(moved.unique(dim=0), torch.stack(allowed[:kinds]).unique(dim=0))


def test_validation_is_stratified_and_leaves_each_class_a_pixel():
    targets = np.repeat([0, 1, 2], [100, 1, 2])
    aside = held_out(targets, 0.8, np.random.default_rng(0))
    assert np.bincount(targets[aside]).tolist() == [80, 0, 1]


def test_a_scenes_own_validation_pixels_choose_the_epoch():
    data = training()
    odd = np.arange(len(data.labels)) % 4 == 1
    wrong = replace(data.labels.take(odd), ids=data.labels.ids[odd] % 4 + 1)
    data = replace(data, labels=data.labels.take(~odd), validation=wrong)
    result = fit(data, validation=0.5)
    assert result.details["validation_pixels"] == len(wrong)
    assert result.details["history"][-1]["validation_accuracy"] < 0.1
    assert result.details["best_epoch"] == 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["adam", "adamw", "adamax", "sgd"])
def test_optimisers_equal_pytorchs(name, device):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(5, 4), nn.Linear(4, 3)).to(device)
    ours[1].no_weight_decay = ("weight",)
    ours[0].bias.requires_grad_(False)
    theirs = copy.deepcopy(ours)
    recipe = Recipe(optimizer=name, learning_rate=0.01, weight_decay=0.1, momentum=0.9, clip_norm=2)
    patches, targets = numbered(2), torch.arange(2)
    samples = Samples(patches, targets, patches, targets, patches, 2, "")
    run = trainer.Trainer("two layers", ours, recipe, samples, 0)
    groups = [{"params": [theirs[0].weight]}, {"params": list(theirs[1].parameters())}]
    if name == "adamw":
        groups[1]["weight_decay"] = 0
    kind = {"adam": "Adam", "adamw": "AdamW", "adamax": "Adamax", "sgd": "SGD"}[name]
    extra = {"momentum": 0.9} if name == "sgd" else {}
    oracle = getattr(torch.optim, kind)(groups, lr=0.01, weight_decay=0.1, **extra)
    for scale in (10, 0.01, 10, 0.01):
        inputs = torch.randn(6, 5, device=device)
        for module in (ours, theirs):
            (scale * module(inputs).square().mean()).backward()
        run._update_weights()
        nn.utils.clip_grad_norm_(theirs.parameters(), 2)
        oracle.step()
        oracle.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def rates(recipe, steps=100, per_epoch=1, seconds=None):
    schedule, found = Schedule(steps, per_epoch, seconds), []
    while schedule.steps_left:
        found.append(schedule.rate(recipe))
        schedule.advance(1.0)
        schedule.end_epoch(recipe, 0.5)
    return np.array(found)


def test_schedules_follow_their_formulas():
    cosine = rates(Recipe(learning_rate=1, schedule="cosine", warmup=0.1))
    np.testing.assert_allclose(cosine[:10], np.arange(1, 11) / 10)
    np.testing.assert_allclose(cosine[10:], (1 + np.cos(np.pi * np.arange(90) / 90)) / 2, atol=1e-9)
    restarts = rates(Recipe(learning_rate=1, schedule="cosine-restarts"))
    assert np.flatnonzero(restarts == 1).tolist() == [0, 1, 2, 3, 4, 5, 15, 35, 75]
    plateau = rates(Recipe(learning_rate=1, schedule="plateau", minimum_learning_rate=0.2))
    assert plateau[[10, 11, 21, 99]].tolist() == [1, 0.5, 0.25, 0.2]
    assert rates(Recipe(learning_rate=1, schedule="inverse-time"))[99] == 1 / (1 + 99e-6)


@pytest.mark.parametrize("schedule", ["constant", "plateau", "cosine", "cosine-restarts"])
def test_a_time_limit_shortens_the_schedule_and_still_anneals(schedule):
    recipe = Recipe(learning_rate=1, schedule=schedule, warmup=0.1)
    short = rates(recipe, steps=10_000, per_epoch=100, seconds=100)
    assert len(short) == 100
    assert short.max() > 0.99
    assert short[-1] < 0.04
    np.testing.assert_array_equal(rates(recipe, seconds=101), rates(recipe))


def test_a_run_says_that_it_was_cut_short_and_estimates_its_time(caplog, monkeypatch):
    monkeypatch.setattr(trainer.time, "perf_counter", itertools.count().__next__)
    monkeypatch.setattr(logging.getLogger("bandwise"), "propagate", True)
    with caplog.at_level(logging.INFO, "bandwise"):
        details = fit(epochs=1000, time_limit=25).details
    assert (details["cut_short"], details["steps"], details["epochs_run"]) == (True, 25, 3)
    assert "will take about 20 s" in caplog.text
    assert not fit(time_limit=1000).details["cut_short"]


def test_batch_norm_statistics_are_right_after_a_short_run():
    data = training()
    classifier = fit(data, epochs=1, batch_size=1000).classifier
    features = torch.from_numpy(whole_scene(classifier, data.scene)[0])
    patches = features.unfold(0, 3, 1).unfold(1, 3, 1)[data.labels.rows, data.labels.columns]
    convolution, norm = classifier.module.body[:2]
    variance, mean = torch.var_mean(convolution(patches), (0, 2, 3))
    torch.testing.assert_close((norm.running_mean, norm.running_var), (mean, variance))
    assert norm.momentum == 0.01


def test_focal_loss_and_hooks_add_up():
    torch.manual_seed(0)
    module, patches = Hooked(3, 1, 2).eval(), torch.randn(4, 3, 1, 1)
    targets, logits = torch.tensor([0, 0, 0, 1]), torch.randn(4, 2)
    spare = Patches(torch.ones(1, 3), torch.zeros(1, 1, dtype=torch.int32))
    samples = Samples(spare, targets, spare, targets, spare, 2, "")
    right = logits.softmax(1)[range(4), targets]
    focal = -(torch.tensor([2 / 3, 2 / 3, 2 / 3, 2]) * (1 - right) ** 0.4 * right.log()).mean()
    hooks = module.penalty() + module.auxiliary_loss(patches, torch.ones(4, 3, 1, 1))
    objective = Objective(module, Recipe(focal_gamma=0.4), samples)
    torch.testing.assert_close(objective(patches, logits, targets), focal + hooks)
    certain = (200 * torch.eye(2)[targets]).requires_grad_()
    objective(patches, certain, targets).backward()
    assert certain.grad.isfinite().all()


def test_divergence_is_reported():
    with pytest.raises(BandwiseError, match=r"small diverged in epoch 1.*learning_rate"):
        fit(optimizer="sgd", learning_rate=1e30)


def interrupted(monkeypatch, steps, *arguments, **settings):
    counter, step = itertools.count(), trainer.Trainer._step

    def stop_or_step(*given):
        if next(counter) == steps:
            raise KeyboardInterrupt
        step(*given)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "due", property(lambda _: True))
        patch.setattr(trainer.Trainer, "_step", stop_or_step)
        with pytest.raises(KeyboardInterrupt):
            fit(*arguments, **settings)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("stop", "optimizer"), [(5, "adamw"), (18, "sgd"), (35, "adamax"), (30, "adam")]
)
def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, stop, optimizer, device):
    settings = {"pretraining_epochs": 1, "validation": 0.2, "augmentation": "flips"}
    settings |= {"optimizer": optimizer, "momentum": 0.5, "schedule": "plateau", "warmup": 0.1}
    data, options = training(), FitOptions(device=device)
    unbroken = fit(data, Hooked, options, **settings)
    options = replace(options, checkpoint=tmp_path / "run.safetensors")
    interrupted(monkeypatch, stop, data, Hooked, options, **settings)
    steps, step = [], trainer.Trainer._step
    monkeypatch.setattr(trainer.Trainer, "_step", lambda *given: steps.append(step(*given)))
    for _ in range(2):  # The second finds a finished run.
        resumed = fit(data, Hooked, options, **settings)
        assert same_weights(unbroken, resumed)
        assert unbroken.details | {"training_seconds": 0} == resumed.details | {
            "training_seconds": 0
        }
        assert len(steps) == 18 + unbroken.details["steps"] - stop


@pytest.mark.parametrize("change", ["settings", "data", "seed", "format", "damage"])
def test_a_checkpoint_of_another_run_is_passed_over(tmp_path, monkeypatch, change):
    path = tmp_path / "run.safetensors"
    other = training(noise=0.04 if change == "data" else 0.03)
    options = FitOptions(seed=int(change == "seed"), checkpoint=path)
    rate = 0.02 if change == "settings" else 0.01
    with monkeypatch.context() as patch:
        if change == "format":
            patch.setattr(checkpoint, "_FORMAT", 1)
            patch.setattr(trainer, "optimiser_tensors", lambda _: {"first.bias": torch.ones(4)})
        interrupted(monkeypatch, 5, other, Small, options, learning_rate=rate)
    if change == "damage":
        path.write_bytes(path.read_bytes()[:-50])
    assert same_weights(fit(options=FitOptions(checkpoint=path)), fit())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("name", ["hybridsn", "convvitmamba"])
def test_replayed_cuda_graphs_train_as_plain_steps_do(monkeypatch, name):
    model, data, options = model_spec(name), training(), FitOptions(device="cuda")
    settings = model.settings.parse(name, {"epochs": 3, "batch_size": 50})
    replayed = model.fit(data, settings, options)
    monkeypatch.setattr(trainer, "replayable", lambda module: False)
    assert same_weights(replayed, model.fit(data, settings, options))


def test_denormals_are_flushed_on_every_thread_and_only_while_training():
    script = """
import torch
from bandwise.models.training.runtime import denormals_flushed
torch.set_num_threads(2)
tiny = torch.full((200_000,), torch.finfo(torch.float32).tiny)
def kept(): return int((tiny / 2).view(torch.int32).count_nonzero())
before = kept()
with denormals_flushed():
    during = kept()
print(before, during, kept())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert result.stdout.split() == [b"200000", b"0", b"200000"]
