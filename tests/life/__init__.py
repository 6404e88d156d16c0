"""Random lives of random dimensions, compared with brute force.

runner.py takes a dimension through steps, and model.py says what must be stored after each. A twin
takes the same steps with detours.py, and must store the same. A feature joins in with a module in
steps/, through the decorators of registry.py.
"""
