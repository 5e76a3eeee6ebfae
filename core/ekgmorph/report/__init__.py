"""Plots of morphs."""
