"""Comparing a cube's spectra with a training scene's, and correcting a change of light."""
