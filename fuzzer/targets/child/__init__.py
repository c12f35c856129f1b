"""The processes that import a framework: a fork server, and the runners that it forks.

They run in the framework's own interpreter, where misfuse is not installed. So these modules import only each other,
the standard library and NumPy, and keep to Python 3.9.
"""
