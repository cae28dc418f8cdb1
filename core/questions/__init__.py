"""What can be asked of a board. Each question is a generator of needs: see `needs`."""
