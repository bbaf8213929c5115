"""The skill that helps to write skills."""
