"""Live sessions: many turns, approvals and interrupts, with one API over every protocol."""
