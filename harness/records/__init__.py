"""What harness keeps on disk: records of runs, and journals."""
