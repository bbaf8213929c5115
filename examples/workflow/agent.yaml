description: Writes release notes and has changes reviewed.
