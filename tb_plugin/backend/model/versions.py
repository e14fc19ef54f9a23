"""The version of each kind of file in the cache.

Raise one when that file's layout, or what is worked out for it, changes. Files of another version
are ignored and built again. Raising INDEX_VERSION outdates all the others too.
"""

INDEX_VERSION = 8  # store/trace.py, and what any reader makes of a trace
SUMMARY_VERSION = 9  # analysis/summary.py
LEDGER_VERSION = 1  # the allocations of each device
CALL_TREE_VERSION = 1
COUNTERS_VERSION = 5  # the timeline's derived counters
ET_VERSION = 6  # an execution trace as columns
LINK_VERSION = 9  # the links from its nodes to a trace's events
PAIR_VERSION = 3  # its outline and dependency graph
SIMILARITY_VERSION = 1  # how much of it a trace contains
