"""The types that programs are written against. This package imports nothing else of ours."""
