loops: object
