description: Writes release notes from a repository's history.
model: inherit
effort: medium
goal: Every change that a user would notice is in the notes, and every claim in them is checked.
