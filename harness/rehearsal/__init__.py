"""A scripted model, and real CLIs run against it for free."""
