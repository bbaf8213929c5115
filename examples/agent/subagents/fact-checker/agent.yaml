description: Checks draft release notes against the code. Use it before you answer.
