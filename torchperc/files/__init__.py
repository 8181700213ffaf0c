"""Data files and model files.

A file is opened as a `Source` of chunks. `Features` and the classes are learned in one pass over
the chunks, and a second pass encodes them. Nothing here imports torch.
"""

import os
import sys

# DuckDB's allocator reads this when it is loaded. By default it keeps freed memory mapped, which
# counts against a resource limit and leaves no room for torch.
if sys.platform == "linux":
    import resource

    _KINDS = resource.RLIMIT_DATA, resource.RLIMIT_AS
    if any(resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in _KINDS):
        os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "retain:false")
