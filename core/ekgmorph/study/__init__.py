"""The blinded reader test of Miller et al. (ICML 2019), appendix F."""
