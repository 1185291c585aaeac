# An Ascend 910B with the constants that the model in all_reduce.py needs.
based_on: ascend910b
source: assumed for this example
link_gb_per_s: 56
link_latency_us: 2
