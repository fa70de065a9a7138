"""The ops with which optimizers change a variable and its slots in one step."""
