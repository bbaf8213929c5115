"""Write, test and run skills: programs that lead a coding agent through their steps."""
