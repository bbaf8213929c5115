"""Batches: every contender attempts every task, in a copy of its workdir, and a report compares them."""
