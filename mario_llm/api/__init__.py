"""Private: the functions behind the public names of `mario_llm`."""
