"""Lets `tune` choose a model for the glass experiment's training rows, and tests it.

Run it from the repository's root: python -m examples.demo
"""

import kernelmethods as km
from paper_repro.glass import load

train, test, _ = load()
model = km.tune(*train)

print(f"\nThe same rows, with everything left to tune:\n\n{model.report()}")
print(f"\nError on the {len(test[1])} test rows: {1 - model.score(*test):.2f}")
