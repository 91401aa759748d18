"""The prepared table: bin and level codes, distinct values and repeated rows."""
