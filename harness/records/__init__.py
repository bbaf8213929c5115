"""What harness keeps on disk and reads from it: records of runs, journals, and the documents that users write."""
