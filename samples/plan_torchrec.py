"""Runs TorchRec's real planner on an invented model, and keeps its statistics. Needs no GPU."""

import argparse
from pathlib import Path

import torch
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology
from torchrec.distributed.planner.stats import EmbeddingStats

from tb_plugin.record import save_plan

# Rows, width, ids for a sample, and the sharding that is asked for.
TABLES = {
    "user": (60_000_000, 128, 1, "row_wise"),
    "item": (20_000_000, 128, 1, "table_wise"),
    "watch_history": (20_000_000, 256, 90, "column_wise"),
    "search_terms": (4_000_000, 128, 70, "table_wise"),
    "channel": (2_000_000, 128, 12, "table_wise"),
    "topic": (300_000, 64, 25, "table_wise"),
    "country": (250, 16, 1, "data_parallel"),
    "device": (4_000, 16, 1, "data_parallel"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the run's folder")
    flags = parser.parse_args()
    configs, constraints = [], {}
    for name, (rows, width, ids, sharding) in TABLES.items():
        configs.append(EmbeddingBagConfig(rows, width, name, feature_names=[name]))
        constraints[name] = ParameterConstraints([sharding], pooling_factors=[ids])
    sparse = EmbeddingBagCollection(configs, device=torch.device("meta"))
    topology = Topology(world_size=8, local_world_size=8, compute_device="cuda")
    stats = EmbeddingStats()
    planner = EmbeddingShardingPlanner(topology, 4096, constraints=constraints, stats=stats)
    planner.plan(torch.nn.ModuleDict({"synthetic": sparse}), [EmbeddingBagCollectionSharder()])
    print(save_plan(stats, flags.out))


if __name__ == "__main__":
    main()
