"""The dialect of Python objects: a closed vocabulary of objects that a function and its caller read and write."""
