"""Cloud AI 100 profiles."""
