"""Print the table of docs/performance.md: `python benchmarks/run.py [topic ...]`.

The topic `calls` is no part of that table.
"""

import sys
from importlib import import_module

TOPICS = [
    "covariance",
    "large",
    "simulate",
    "rules",
    "advice",
    "explore",
    "solve",
    "files",
    "logs",
    "commands",
]

if __name__ == "__main__":
    print("| work | savar | beside | ratio |\n|---|---|---|---|")
    for topic in sys.argv[1:] or TOPICS:
        for row in import_module(topic).run():
            print(row, flush=True)
