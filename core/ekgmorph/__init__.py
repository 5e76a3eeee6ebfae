"""Shows what an EKG model sees, by morphing beats along its gradient."""
