RUNNABLE: int
loops: object
