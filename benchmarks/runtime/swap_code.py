"""Runs in a runner: gives the functions of a loaded module the code of another text of its file."""


def swap_code(file, text):
    import gc
    import types

    def codes_in(code):
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                yield inner
                yield from codes_in(inner)

    def place(code):
        return code.co_firstlineno, code.co_name, code.co_freevars

    code_at = {place(code): code for code in codes_in(compile(text, file, "exec")) if code.co_name != "<lambda>"}
    gc.unfreeze()
    for found in gc.get_objects():
        if type(found) is types.FunctionType and found.__code__.co_filename.endswith(file):
            found.__code__ = code_at.get(place(found.__code__), found.__code__)
