splitter: object
