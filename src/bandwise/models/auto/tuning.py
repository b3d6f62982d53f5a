"""The default model's tuned constants. docs/models/auto.md names the scenes that set them."""

# Features

LEADING = 32
"""The MNF components that kernels compare."""
SMOOTHED_COMPONENTS = 16
"""Those of them that are smoothed."""
GUIDE = 8
"""The MNF components in which edges are sought."""
BRIGHTNESS_NOISE = 0.1
"""Base models take every pixel's brightness to be uncertain by this share."""
TINT, HAZE = 0.1, 0.1
"""A smooth change of colour, and smooth added light, of about this share count as noise."""
FINE, WIDE = 12.0, 60.0
"""The scales at which features are smoothed: about the reach, in pixels, over even ground."""
SCORE_SCALES = (0.0, 8.0, 20.0)
"""The scales at which a base model's scores are smoothed."""
ZOOM = 2.5
"""A scene of wide fields also gets the widest scale of features times this."""
ZOOMED_SCORE_SCALE = 50.0
"""And this further scale of scores."""
EVEN_GROUND = 1.45
"""Fields are wide if most runs of pixels differ by less than this many typical steps a step."""

# Base models

ALL_LABELS_USED = 12_000
"""Beyond this many labels, the number used grows as their cube root."""
LANDMARKS = 512
"""Of a kernel in the inner folds. In the last fit, a heavier view gets more."""
LINEAR_SOFTNESS = 2.0
"""On every band, a linear discriminant's log-odds are too sharp to blend until divided by this."""

# Inner folds

FOLDS = 5
LABELS_IN_FOLDS = 3_000
"""The labels that the inner folds use."""
DRAWS = 20
"""The pixels around a label whose mean score stands for its smoothed score."""
FIELD_REACH = 0.8
"""Points of one class are one field within this share of the distance between classes."""
LARGE_REGION_POWER = -0.2
"""Held-out blocks flatter large regions, so in calibration a pixel counts as this power of one."""

# Stacking

PRIOR_STRENGTH = 30.0
"""The pull toward an even blend, in independent held-out groups."""
FINER_SCALES_GAIN = 0.05
"""New ground gets finer scales only if they add this much accuracy on held-out fields."""
LEAST_WEIGHT = 0.25
"""A candidate with less than this share of a blend is not worth its time, and is dropped."""
PIECE_WEIGHT = 0.6
"""What all the pieces of a field count for, beside the field held out whole."""
FAMILIAR_QUANTILE = 0.8, 0.87
"""Ground is familiar up to this quantile of held-out pieces' novelty: for polygons, for points."""
NEW_GROUND_FACTOR = 2.2
"""Ground is wholly new at this many times that novelty."""
LEAST_STENCIL = 0.04
"""Neighbours' scores are used only if one of their weights exceeds this."""
USUAL_SHARPNESS = 1.6
"""The power that turns scores into odds, before held-out labels adjust it."""
SCORE_FLOOR = 0.01
"""Added to a score before that power, so that no class is ever ruled out."""

# Detail finer than the labels

CLEAN_ERROR = 0.1
"""Spectra alone classify well if a linear view's out-of-fold error is below this."""
MOST_CHANGES = 0.25
"""The share of neighbours in different classes beyond which objects are a few pixels wide."""
SMOOTHING_LOSS = 0.025
"""A scene has no fields if wide smoothing costs more than this accuracy on held-out ones."""

# Strange ground

USUAL_SHARE = 0.9
"""Ground begins to be strange further from the scene's mean than this share of its pixels."""
STRANGE_FACTOR = 2.0
"""It is wholly strange at this many times that squared distance."""
FALLBACK_NOISE = 0.1
"""The fallback takes each band to have this share of the mean variance within classes as noise."""
FALLBACK_SOFTNESS = 1.3
"""Its log-odds are divided by this, since other ground is harder than the labels were."""
