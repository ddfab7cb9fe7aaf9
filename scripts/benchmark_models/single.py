"""Train one recipe on a whole data set, and print the figures of its own report.

python scripts/benchmark_models/single.py DATA BOOK RECIPE EFFORT [--json FILE]
"""

import argparse
import time
from pathlib import Path

from books import BOOKS, TIANCHI
from systems import dataset

from scoretrail.pipeline.automl.plan import make_plan
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.development import develop

books = BOOKS | {"tianchi": TIANCHI}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("book", choices=list(books))
parser.add_argument("recipe")
parser.add_argument("effort")
parser.add_argument("--json", type=Path, help="where to write the whole evaluation, as JSON")
args = parser.parse_args()

data = dataset(*books[args.book].read(args.data))
start = time.process_time()
evaluation = develop(data, make_plan(args.recipe, args.effort, 0, {}), Progress()).evaluation
print(f"{args.book} {args.recipe} {args.effort}: {time.process_time() - start:.0f} CPU seconds")
print(evaluation.protocol)
print(", ".join(f"{name} {value:.4g}" for name, value in evaluation.metrics))
print(", ".join(f"{row.name} {row.auc:.4f}" for row in evaluation.leaderboard))
if args.json:
    args.json.write_text(evaluation.model_dump_json())
