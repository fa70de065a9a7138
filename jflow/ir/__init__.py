"""The intermediate representation: values, nodes and blocks, and how a graph becomes them."""
