"""Ask the views a question, and return a typed answer."""
