"""Runs in a runner: gives the functions of a loaded module the code of another text of its file."""


def swap_code(file, text):
    import gc
    import types

    from fuzzer.targets.child.coverage import _codes_in, _place

    # A place starts with the file's name, which is relative here and absolute in the loaded module.
    codes = _codes_in(compile(text, file, "exec"))
    code_at = {_place(code)[1:]: code for code in codes if code.co_name != "<lambda>"}
    gc.unfreeze()
    for found in gc.get_objects():
        if type(found) is types.FunctionType and found.__code__.co_filename.endswith(file):
            found.__code__ = code_at.get(_place(found.__code__)[1:], found.__code__)
