"""Observers that show a run: TensorBoard and the progress bar."""
