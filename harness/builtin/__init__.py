"""The built-in agent: a model, four tools, and a loop between them. Read it in this order.

agent         the loop
tools         what the model may ask for
workspace     the files that it may reach, less the `secret_files`
patches       the one way to change a file, and the `approval` that it needs
history       what the model is reminded of, and the summary that replaces old turns
model         the Responses API and its `reply`, with `credentials` from a key or a `sign_in`
headless      the program that the adapter runs, by way of `start`
"""
