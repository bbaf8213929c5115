"""Checking on this machine that harness and the CLIs do what they claim: `harness verify` and `harness demo`."""
