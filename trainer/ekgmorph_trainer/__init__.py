"""PyTorch training: predictors, the DR-VAE and their export to a bundle."""
