description: Finds mistakes in what others wrote.
