"""Private: a request and its reply, the caller above every model, and the models."""
