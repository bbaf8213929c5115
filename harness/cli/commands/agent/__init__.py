"""Run, explain or install a portable agent: a folder of instructions, skills and subagents."""
