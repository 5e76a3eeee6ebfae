"""The experiments of Miller et al. (ICML 2019), run with the product's trainer and engine."""
