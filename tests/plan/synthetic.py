"""The planner's statistics, in the layout of 2022 or today's."""

RANK_HEADINGS = "Rank|HBM (GB)|DDR (GB)|Perf (ms)|Input (MB)|Output (MB)|Shards"
OLD_TABLES = [
    "FQN|Sharding|Compute Kernel|Perf (ms)|Pooling Factor|Output|Features|Ranks",
    "ebc.a|TW|fused|1.5|8.0|pooled|1|0",
    "ebc.b|RW|fused_uvm|4.0|2.5|sequence|2|0-1",
]
NEW_TABLES = [
    "FQN|Sharding|Compute Kernel|Perf (ms)|Storage (HBM, DDR)|Sum Pooling Factor|Output|Features|"
    "Emb Dim (CW Dim)|Hash Size|Ranks|Batch Sizes",
    "ebc.a|TW|fused|1.5 (0.5,0,1,0,0)|(2.0 GB, 0.0 GB)|8.0|pooled|1|512 (128)|1000|0|512 * 2, 64",
    "ebc.b|RW|fused_uvm|4.0 (1,1,1,1,0)|(0.1 GB, 9.0 GB)|2.5|sequence|2|64|50|0-1|512",
]
OLD_FIGURES = """Longest Critical Path: 3.5 ms on rank 0
Peak Memory Pressure: 2.25 GB on ranks 0-1
Usable Memory:
  HBM: 68.0 GB, DDR: 108.8 GB
  Percent of Total: 85%"""
NEW_FIGURES = """Maximum of Total Perf: 3.5 ms on rank 0
Sparse only Max HBM: 2.0 GB on rank [0]
Max HBM: 2.25 GB on ranks [0, 1]
Critical Path (comms + compute): 9.9
Top Tier #2 Estimated Peak HBM Pressure: 1.0 GB on rank 0
Reserved Memory:
  HBM: 12.0 GB
  Percent of Total HBM: 15%
Planning Memory:
  HBM: 68.0 GB, DDR: 108.8 GB
  Percent of Total HBM: 85%"""
STORAGE = """Dense Storage (per rank):
  HBM: 0.375 GB, DDR: 0.0 GB
KJT Storage (per rank):
  HBM: 0.014 GB, DDR: 0.0 GB"""


def _aligned(rows):
    cells = [row.split("|") for row in rows]
    cells.insert(1, ["-" * (len(heading) + 2) for heading in cells[0]])
    widths = [max(map(len, column)) + 3 for column in zip(*cells, strict=True)]
    return ["".join(map(str.rjust, row, widths)) for row in cells]


def box(perf_ms=(3.5, 2.0), is_old=False, tables=None):
    """Its lines. With no `perf_ms`, no plan was found."""
    parts = "" if is_old else " (1,0.5,2,1e-05,0)"
    ranks = [
        f"{n}|2.2 (3%)|4.5 (4%)|{ms}{parts}|0.97|8.0|CW: 0 RW: 1" for n, ms in enumerate(perf_ms)
    ]
    verb = "Evalulated" if is_old else "Evaluated"
    lines = [
        "--- Planner Statistics ---",
        f"--- {verb} 81 proposal(s), found {len(perf_ms)} possible plan(s), ran for 0.3s ---",
        *(_aligned([RANK_HEADINGS, *ranks]) if ranks else []),
        "",
        "Parameter Info:",
        *_aligned(tables or (OLD_TABLES if is_old else NEW_TABLES)),
        "",
        "Batch Size: 512",
        *(["World Size: 2"] * (not ranks)),
        *((OLD_FIGURES if is_old else NEW_FIGURES).splitlines() * bool(ranks)),
        *STORAGE.splitlines(),
    ]
    width = max(map(len, lines)) + 8
    return ["#" * width, *(f"# {line:<{width - 3}}#" for line in lines), "#" * width]


def write_log(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for part in parts for line in part))
    return path
