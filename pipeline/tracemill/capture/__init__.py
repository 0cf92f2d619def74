"""Make traces and dumps from a PyTorch run."""
