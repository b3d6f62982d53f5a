"""How far a run has come, how far it may go, and the learning rate there."""

import math
from dataclasses import dataclass

from bandwise.networks.spec import Recipe

# The first steps also pay for kernels and memory, so they say little about the pace.
SLOW_STEPS = 2
_EPOCHS_BEFORE_RESTARTS = 5
_FIRST_PERIOD = 10
_INVERSE_TIME_DECAY = 1e-6
_FINAL_DECAY = 0.3


@dataclass
class Schedule:
    """Plain numbers only: a checkpoint stores these fields as JSON."""

    steps: int
    steps_per_epoch: int
    seconds: float | None
    """The time allowed."""
    step: int = 0
    elapsed: float = 0.0
    start_up: float = 0.0
    position: float = 0.0
    """From 0 to 1. It runs ahead of `step / steps` when time is short."""
    hurried: bool = False
    plateau_scale: float = 1.0
    plateau_best: float | None = None
    plateau_wait: int = 0

    @property
    def pace(self) -> float:
        """Seconds per step."""
        if self.step <= SLOW_STEPS:
            return self.elapsed / max(self.step, 1)
        return (self.elapsed - self.start_up) / (self.step - SLOW_STEPS)

    @property
    def steps_left(self) -> int:
        left = self.steps - self.step
        if self.seconds is None or not self.step:
            return left
        if self.step <= SLOW_STEPS:
            return left if self.elapsed < self.seconds else 0
        return min(left, max(int((self.seconds - self.elapsed) / max(self.pace, 1e-9)), 0))

    def advance(self, seconds: float) -> None:
        """Count a step. What is left of the schedule is spread over the steps that still fit."""
        self.step += 1
        self.elapsed += seconds
        if self.step <= SLOW_STEPS:
            self.start_up = self.elapsed
        left = self.steps_left
        self.hurried = left < self.steps - self.step
        self.position += (1 - self.position) / (left + 1)

    def end_epoch(self, recipe: Recipe, merit: float) -> None:
        if self.plateau_best is None or merit > self.plateau_best:
            self.plateau_best, self.plateau_wait = merit, 0
            return
        self.plateau_wait += 1
        if self.plateau_wait >= recipe.plateau_epochs:
            self.plateau_scale *= recipe.plateau_factor
            self.plateau_wait = 0

    def rate(self, recipe: Recipe) -> float:
        peak = recipe.learning_rate
        floor = min(recipe.minimum_learning_rate, peak)
        if self.position < recipe.warmup:
            reached = self.position + (1 - self.position) / max(self.steps_left, 1)
            return peak * min(reached / recipe.warmup, 1)
        cycle = (self.position - recipe.warmup) / (1 - recipe.warmup)
        if recipe.schedule == "cosine-restarts":
            epochs = max(self.step / self.steps_per_epoch - _EPOCHS_BEFORE_RESTARTS, 0)
            # Periods double, so the mantissa is the place within the present one.
            cycle = 2 * math.frexp(1 + epochs / _FIRST_PERIOD)[0] - 1
        falling = floor + (peak - floor) * (1 + math.cos(math.pi * cycle)) / 2
        rate = {
            "constant": peak,
            "plateau": max(peak * self.plateau_scale, floor),
            "inverse-time": peak / (1 + _INVERSE_TIME_DECAY * self.step),
        }.get(recipe.schedule, falling)
        if self.hurried and recipe.schedule != "cosine":
            # A run that is cut short must still come to rest.
            rate *= min((1 - self.position) / _FINAL_DECAY, 1)
        return rate
