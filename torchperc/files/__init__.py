"""Data files and model files.

A file is opened as a `Source` of chunks. `Features` and the classes are learned in one pass over
the chunks, and a second pass encodes them. Nothing here imports torch.
"""
