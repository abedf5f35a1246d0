# One policy a seed, trained over a range of sizes and bands. benchmarks/adhoc_study.py scores it on others.
method: adhoc
steps: 5_000_000
n_seeds: 8
