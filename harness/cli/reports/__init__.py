"""Records and batches as people read them: on a terminal, in a spreadsheet and on a page."""
