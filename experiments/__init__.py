"""Scripts that show torchperc at work. Run them from the repository root."""
