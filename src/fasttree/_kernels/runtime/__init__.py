"""What every kernel needs: threads, memory, columns, sorting and the tuning numbers."""
