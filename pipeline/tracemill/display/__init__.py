"""Units and names as people read them."""
