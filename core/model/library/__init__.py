"""The functions and distributions that a model may call, written in the model language itself."""
