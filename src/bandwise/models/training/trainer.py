"""The training loop: optional pretraining, then epochs with validation, resumable at any step."""

import math
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bandwise.errors import BandwiseError
from bandwise.models.training.batch_norm import RunningStatistics
from bandwise.models.training.checkpoint import Checkpoint
from bandwise.models.training.objective import Objective
from bandwise.models.training.optimiser import build_optimiser, optimiser_tensors, restore_optimiser
from bandwise.models.training.replay import Replay, replayable
from bandwise.models.training.runtime import random_state, set_random_state
from bandwise.models.training.samples import Epoch, Samples, batch_count
from bandwise.models.training.schedule import SLOW_STEPS, Schedule
from bandwise.networks.spec import Recipe, is_built_in
from bandwise.parallel import chunks
from bandwise.progress import log, progress

_PRETRAINING_TIME_SHARE = 0.3
# A GPU first records its kernels, and only then finds its pace.
_ESTIMATE_STEPS = {"cpu": 3, "mps": 20, "cuda": 100}
_STATISTICS_PATCHES = 2048
_KEPT_GRADIENT_BYTES = 100_000_000
"""Freed, larger gradients go back to the system, which must clear their pages in each step."""


@dataclass
class _Record:
    """What a run has found so far. A checkpoint stores these fields as JSON."""

    stage: str
    """One of "pretraining", "training" and "finished"."""
    history: list[dict[str, Any]] = field(default_factory=list)
    pretraining_losses: list[float] = field(default_factory=list)
    best: list[float] | None = None
    """The kept epoch's validation accuracy and negated loss, which breaks ties."""
    best_epoch: int | None = None
    cut_short: bool = False
    pretraining_seconds: float = 0.0


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        name.removeprefix(f"{prefix}/"): tensor
        for name, tensor in tensors.items()
        if name.startswith(f"{prefix}/")
    }


class Trainer:
    """Trains a module in place, on the device that holds it. Without labels it only pretrains."""

    def __init__(
        self, name: str, module: nn.Module, recipe: Recipe, samples: Samples, seed: int
    ) -> None:
        self._name, self._module, self._recipe = name, module, recipe
        self._samples, self._seed = samples, seed
        self._device = samples.targets.device.type
        self._objective = Objective(module, recipe, samples)
        self._statistics = RunningStatistics(module)
        self._record = _Record("pretraining" if recipe.pretraining_epochs else "training")
        self._best: dict[str, Tensor] = {}
        # The present epoch's summed loss, right answers and patches.
        self._totals = torch.zeros(3, device=self._device)
        self._replay: Replay | None = None
        self._weight_bytes = sum(weight.nbytes for weight in module.parameters())
        large = self._weight_bytes > _KEPT_GRADIENT_BYTES
        self._keeps_gradients = self._device == "cpu" and large and is_built_in(module)
        self._begin_stage()

    def run(self, checkpoint: Path | None = None, identity: str = "") -> dict[str, Any]:
        """Train, and return the facts for `Fit.details`."""
        # A checkpoint holds each weight, and up to two of the optimiser's moments for it.
        self._checkpoint = Checkpoint(checkpoint, identity, 3 * self._weight_bytes)
        self._resume()
        if self._record.stage == "pretraining":
            self._run_stage()
            self._record.stage = "training" if len(self._samples.training) else "finished"
            self._record.pretraining_seconds = self._schedule.elapsed
            self._begin_stage()
        if self._record.stage == "training":
            if self._device == "cuda" and replayable(self._module):
                self._replay = Replay(self._passes, self._module)
            self._run_stage()
            self._replay = None
            self._finish()
        self._module.eval()
        record = self._record
        details = {
            "history": record.history,
            "epochs_run": len(record.history),
            "steps": self._schedule.step,
            "best_epoch": record.best_epoch,
            "cut_short": record.cut_short,
            "training_seconds": record.pretraining_seconds + self._schedule.elapsed,
        }
        if record.pretraining_losses:
            details["pretraining_losses"] = record.pretraining_losses
        return details

    def _begin_stage(self) -> None:
        recipe, limit = self._recipe, self._recipe.time_limit
        if self._record.stage == "pretraining":
            self._patches, epochs = self._samples.unlabelled, recipe.pretraining_epochs
            rate = recipe.pretraining_learning_rate or recipe.learning_rate
            self._stage_recipe = replace(recipe, schedule="cosine", warmup=0.05, learning_rate=rate)
            seconds = limit and limit * (
                _PRETRAINING_TIME_SHARE if len(self._samples.training) else 1
            )
        else:
            self._patches, epochs = self._samples.training, recipe.epochs
            self._stage_recipe = recipe
            seconds = limit and limit - self._record.pretraining_seconds
        batches = batch_count(len(self._patches), recipe.batch_size)
        self._schedule = Schedule(epochs * batches, batches, seconds)
        self._optimiser = build_optimiser(self._module, recipe)
        self._module.zero_grad()

    def _epoch(self, number: int, augmentation: str) -> Epoch:
        rng = np.random.default_rng([self._seed, number, self._record.stage == "training"])
        return Epoch(self._patches, self._recipe.batch_size, augmentation, rng)

    def _run_stage(self) -> None:
        schedule, title = self._schedule, f"{self._record.stage.capitalize()} {self._name}"
        self._module.train()
        epoch, shown, clock = None, 0.0, time.perf_counter()
        wait = min(_ESTIMATE_STEPS[self._device], schedule.steps_left // 4)
        estimate_at = schedule.step + SLOW_STEPS + wait
        with progress(title, schedule.steps, "steps") as advance:
            while schedule.steps_left:
                number, batch = divmod(schedule.step, schedule.steps_per_epoch)
                if epoch is None or not batch:
                    epoch = self._epoch(number, self._recipe.augmentation)
                self._step(epoch, batch)
                before, clock = clock, time.perf_counter()
                schedule.advance(clock - before)
                if batch + 1 == schedule.steps_per_epoch or not schedule.steps_left:
                    self._end_epoch(number + 1)
                if schedule.step == estimate_at:
                    left = _duration(schedule.steps_left * schedule.pace)
                    log.info(f"{title} on {self._device} will take about {left}.")
                advance(int(schedule.position * schedule.steps) - shown)
                shown = int(schedule.position * schedule.steps)
                if self._checkpoint.due:
                    self._require_finite(self._totals[0].item())
                    self._save()
        self._record.cut_short |= schedule.step < schedule.steps

    def _passes(self, patches: Tensor, targets: Tensor) -> Tensor:
        logits = self._module(patches)
        loss = self._objective(patches, logits, targets)
        self._totals[1].add_((logits.argmax(1) == targets).sum())
        loss.backward()
        return loss.detach()

    def _step(self, epoch: Epoch, batch: int) -> None:
        patches = epoch.cut(batch)
        settled = self._statistics.keep_up(self._schedule.step)
        if self._record.stage == "pretraining":
            hooks: Any = self._module
            loss = hooks.pretraining_loss(patches)
            loss.backward()
        else:
            passes = self._replay if self._replay and settled else self._passes
            loss = passes(patches, self._samples.targets[epoch.members[batch]])
        if loss.is_cpu:  # A GPU is asked once an epoch, because asking stalls it.
            self._require_finite(loss.item())
        self._update_weights()
        self._totals[0].add_(loss.detach(), alpha=len(patches))
        self._totals[2].add_(len(patches))

    def _update_weights(self) -> None:
        if (limit := self._recipe.clip_norm) is not None:
            weights = list(self._module.parameters())
            norm = nn.utils.get_total_norm([each.grad for each in weights if each.grad is not None])
            if not norm.is_cpu or norm > limit:
                nn.utils.clip_grads_with_norm_(weights, limit, norm)
        rate = self._schedule.rate(self._stage_recipe)
        for group in self._optimiser.param_groups:
            group["lr"] = rate
        self._optimiser.step()
        self._optimiser.zero_grad(set_to_none=not self._keeps_gradients)

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            epoch = max(self._schedule.step - 1, 0) // self._schedule.steps_per_epoch + 1
            raise BandwiseError(
                f"Training {self._name} diverged in epoch {epoch}: the loss is no longer finite. "
                f"Set a learning_rate below {self._recipe.learning_rate:g}, or set clip_norm."
            )

    def _end_epoch(self, number: int) -> None:
        loss, right, count = self._totals.tolist()
        self._totals.zero_()
        self._require_finite(loss)
        record = self._record
        if record.stage == "pretraining":
            record.pretraining_losses.append(loss / count)
            return
        accuracy = None
        if len(self._samples.validation):
            merit = self._validate()
            accuracy = merit[0]
            if math.isfinite(merit[1]) and (record.best is None or merit > record.best):
                record.best, record.best_epoch = merit, number
                self._best = {name: t.clone() for name, t in self._module.state_dict().items()}
        self._schedule.end_epoch(self._recipe, -loss / count if accuracy is None else accuracy)
        record.history.append(
            {
                "epoch": number,
                "loss": loss / count,
                "accuracy": right / count,
                "validation_accuracy": accuracy,
            }
        )

    @torch.no_grad()
    def _validate(self) -> list[float]:
        patches, targets = self._samples.validation, self._samples.validation_targets
        size = self._recipe.batch_size * (2 if self._device == "cpu" else 8)
        self._module.eval()
        logits = torch.cat([self._module(patches.cut(part)) for part in chunks(len(patches), size)])
        self._module.train()
        right = int((logits.argmax(1) == targets).sum())
        return [right / len(targets), -cross_entropy(logits, targets).item()]

    def _finish(self) -> None:
        steps = self._schedule.step
        if self._best:
            self._module.load_state_dict(self._best)
        # After a long run, the best epoch's statistics stay with the weights that they validated.
        if not self._best or steps < self._statistics.settling_steps:
            epoch = self._epoch(0, "none")
            count = min(-(-_STATISTICS_PATCHES // self._recipe.batch_size), max(steps // 4, 8))
            self._statistics.measure(map(epoch.cut, range(min(count, len(epoch.members)))))
        with torch.no_grad():  # The last step's damage shows in no loss.
            self._require_finite(self._module.eval()(self._patches.cut(slice(2))).sum().item())
        self._record.stage = "finished"
        if self._checkpoint.written:
            self._save()

    def _tensors(self) -> dict[str, Tensor]:
        sections = {"weights": self._module.state_dict()}
        if self._record.stage != "finished":
            sections |= {
                "optimiser": optimiser_tensors(self._optimiser),
                "best": self._best,
                "random": random_state(self._device),
                "epoch": {"totals": self._totals},
            }
        return {
            f"{prefix}/{name}": tensor
            for prefix, tensors in sections.items()
            for name, tensor in tensors.items()
        }

    def _save(self) -> None:
        values = {"record": asdict(self._record), "schedule": asdict(self._schedule)}
        self._checkpoint.save(values, self._tensors())

    def _resume(self) -> None:
        if (stored := self._checkpoint.load()) is None:
            return
        values, tensors = stored
        stage, self._record = self._record.stage, _Record(**values["record"])
        if stage == "pretraining" and self._record.stage == "training":
            self._begin_stage()
        self._schedule = Schedule(**values["schedule"])
        self._module.load_state_dict(_section(tensors, "weights"))
        if self._record.stage != "finished":
            restore_optimiser(self._optimiser, _section(tensors, "optimiser"))
            self._best = {name: t.clone() for name, t in _section(tensors, "best").items()}
            self._totals.copy_(tensors["epoch/totals"])
            # A run may continue on another device, whose generator the file does not hold.
            states = _section(tensors, "random")
            set_random_state({n: s for n, s in states.items() if n in ("cpu", self._device)})
        log.info(
            f"Continuing {self._name} from its checkpoint, "
            f"{self._schedule.position:.0%} of the way through."
        )
