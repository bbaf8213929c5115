description: Draft release notes, have them checked, and correct them.
