"""One file per output format: records -> Events."""
