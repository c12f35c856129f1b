"""Graphs that change what autograd does. Each follows a line that defines the input `x`, with the shape (3, 5)."""

OWN_BACKWARD = """
def f(a):
    t = a * a
    def from_first(g):
        return g * t
    def from_second(g):
        return g * 5
    return backward(from_first, t + 1, of=a), backward(from_second, a, of=a), a - 1
y, z, plain = custom_gradient(f, x)
total = y + z + plain
output(total, grad(total, x))
"""
DIRTY = """
u = x * 3
def f(a):
    def negated(g):
        return -g
    return backward(negated, a * 2, of=a)
u[...] = custom_gradient(f, u)
output(u, grad(u, x))
"""
HOOK = """
def clipped(g):
    return clip(g, -1, 1)
y = hook(clipped, x * 2) * x
output(grad(y, x))
"""
NO_GRAD = """
def f(a):
    return a * 2, a
u, v = no_grad(f, x)
y = x * u + v
output(y, grad(y, x))
"""
AUTOCAST = """
def narrow(a):
    def wide():
        return a @ a.T
    return autocast(wide, enabled=False), astype(a, "bfloat16") @ astype(a.T + 1, "bfloat16")
y, z = autocast(narrow, x)
output(y, z, grad(y, x))
"""
CUSTOM_OP = """
before = x + 1
def f(a, b):
    return a - b, sum(b)
target = x[1:]
new, total = custom_op(f, target, x[:-1])
target[...] = new
output(before, total, x * 2)
"""
RANDOM = """
def f(a):
    return flip_signs(a * 3)
y = checkpoint(f, x)
output(abs(y), grad(y, x, y))
"""
WRITTEN_ARGUMENT = """
x[1:] *= 3
y = x * x
output(y, grad(y, x))
"""
SELECTIVE = """
def f(a):
    return sin(a @ a.T)
y = memory_budget(checkpoint(f, x, saves="products"), fraction=0.25)
output(grad(y, x))
"""
PROGRAMS = {name.lower(): text for name, text in dict(globals()).items() if name.isupper()}
