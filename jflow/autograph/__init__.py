"""AutoGraph: rewriting a Python function so that its control flow on tensors builds ops.

`translation.py` rewrites the source into calls of `operators.py`. Each of those does what Python
would, unless it is given a tensor that has no value yet. Then it **stages** the statement, as a
conditional or a loop of the graph.
"""
