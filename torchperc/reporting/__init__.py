"""Shows runs: TensorBoard, figures and the progress bar."""
