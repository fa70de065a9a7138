"""Input through queues: the threads that fill them, and the functions that build pipelines."""
