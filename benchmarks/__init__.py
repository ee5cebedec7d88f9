"""Each benchmark prints ratios to a baseline that it measures in the same run. See docs/benchmarks.md."""
