"""Everything that lasts as long as a job: its checked options, plan, budget, record, rehearsal and processes."""
