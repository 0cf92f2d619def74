"""QNN profiles other than the optrace."""
