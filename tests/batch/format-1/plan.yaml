tasks:
  - {id: solved, prompt: Go., check: "true"}
  - {id: unsolved, prompt: Go., check: "false"}
runs:
  - {harness: claude-code, executable: ./agent}
