"""Every timing in one run. Each part also runs alone, as in `python -m benchmarks.speed core`."""

import runpy

for part in ("speed", "wide", "scale", "threads"):
    runpy.run_module(f"benchmarks.{part}", run_name="__main__")
