"""Training recipes that several papers have in common."""

from bandwise.networks.spec import Recipe

CONVVITMAMBA_BASELINE = Recipe(
    batch_size=32, epsilon=1e-7, schedule="plateau", minimum_learning_rate=1e-5, validation=0.3
)
"""That of Alkhatib's comparison, doi:10.1080/01431161.2026.2663567."""

AHMAD = Recipe(epochs=50, batch_size=56, epsilon=1e-7, schedule="inverse-time")
"""That of the notebooks of Ahmad et al."""

DEEPHYPERX = Recipe(schedule="plateau", plateau_epochs=25, plateau_factor=0.1)
"""The schedule of the DeepHyperX toolbox."""
