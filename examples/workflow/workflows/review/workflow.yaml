description: Review several topics at once, and put the findings in order.
args:
  topics: [error handling, tests]
