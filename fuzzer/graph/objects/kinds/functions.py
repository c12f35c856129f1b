"""Functions that carry state, and variables whose value is a function."""

from fuzzer.graph.objects.record import MADE_BY_CALLER, Kind, actions

_CLOSURE = Kind(
    name="closure",
    about="functions that share a closure",
    variable="counter",
    new="new_counter()",
    shown='$o["get"]()',
    definitions="""
        def new_counter(count=2):
            def step(by):
                nonlocal count
                count += by
                return count
            return {"get": lambda: count, "step": step}
    """,
    table=actions("""
        common  number   cell      get           $o["get"]()
        common  number!  cell      stepped       $o["step"](1)
        rare    number   contents  contents      $o["step"].__closure__[0].cell_contents
        common  write    cell      step          $o["step"]($v)
        rare    write    contents  set_contents  $o["step"].__closure__[0].cell_contents = $v
        common  write    function  other_getter  $o["get"] = new_counter($v)["get"]
        rare    write    function  other_stepper $o["step"] = new_counter($v)["step"]
    """),
    weight=3,
    is_common=True,
)
_DEFAULTS = Kind(
    name="defaults",
    about="a function with default arguments",
    variable="shifted",
    new="new_function()",
    shown="($o.__defaults__, $o.__kwdefaults__)",
    definitions="""
        def new_function():
            def shifted(t, note=0, seen=[1], *, shift=2):
                seen += [note] * note
                return t + sum(seen) + shift
            return shifted
    """,
    table=actions("""
        common  tensor   call      call          $o($x)
        rare    tensor!  noting    call_and_note $o($x, 1)
        rare    number   keywords  shift         $o.__kwdefaults__["shift"]
        rare    write    list      append        $o.__defaults__[1].append($v)
        rare    write    keywords  set_keyword   $o.__kwdefaults__["shift"] = $v
        rare    write    dunder    set_defaults  $o.__defaults__ = (0, [$v])
    """),
    weight=1.2,
)
_PARTIAL = Kind(
    name="partial",
    about="a functools.partial",
    variable="bound",
    new="functools.partial(affine, [2], shift=3)",
    shown="($o.args, $o.keywords, vars($o))",
    definitions="""
        def affine(scales, t, shift=0, extra=0):
            return t * scales[0] + shift + extra
    """,
    table=actions("""
        common  tensor   call      call          $o($x)
        common  tensor   call      call_with     $o($x, shift=1)
        rare    number   keywords  keyword       $o.keywords.get("shift", 0)
        rare    number   attribute tag           getattr($o, "tag", 0)
        rare    write    keywords  set_keyword   $o.keywords["shift"] = $v
        rare    write    keys      add_keyword   $o.keywords["extra"] = $v
        rare    write    keys      pop_keyword   $o.keywords.pop("shift", None)
        rare    write    list      set_argument  $o.args[0][0] = $v
        rare    write    attribute set_tag       $o.tag = $v
        common  write    wrapping  wrap          $o = functools.partial($o, extra=$v)
    """),
    weight=1.5,
    is_common=True,
)
_CALLABLE = Kind(
    name="callable",
    about="a variable that holds a function",
    variable="activation",
    new="adding(1)",
    shown="$o(3)",
    definitions="""
        def adding(n):
            return lambda t: t + n
        class Scaler:
            def __init__(self, scale):
                self.scale = scale
            def apply(self, t):
                return t * self.scale
    """,
    table=actions("""
        common  tensor   call      call          $o($x)
        common  number   call      of_number     $o(-2)
        rare    value    name      name          getattr($o, "__name__", None)
        common  write    closure   other_closure $o = adding($v)
        common  write    function  other_lambda  $o = lambda t: t - $v
        common  write    method    bound_method  $o = Scaler($v).apply
        rare    write    method    set_owner     if hasattr($o, "__func__"): $o.__self__.scale = $v
        common  write    builtin   absolute      $o = abs
        rare    write    builtin   negative      $o = operator.neg
        rare    write    partial   partial       $o = functools.partial(operator.mul, $v)
        rare    write    function  with_default  $o = lambda t, n=$v: t + n
        rare    write    name      rename        if type($o) is types.FunctionType: $o.__name__ = "f$v"
    """),
    weight=3,
    is_common=True,
)
_MEMOIZED = Kind(
    name="memoized",
    about="a function under lru_cache",
    variable="lookup",
    new="new_lookup([2])",
    shown="$o.sizes",
    definitions="""
        def new_lookup(sizes):
            return types.SimpleNamespace(sizes=sizes, first=functools.lru_cache(lambda: sizes[0]))
    """,
    table=actions("""
        common  number   item      size          $o.sizes[0]
        common  number   memo      remembered    $o.first()
        common  write    item      set           $o.sizes[0] = $v
    """),
    weight=0.2,
    is_common=True,
    holders=MADE_BY_CALLER,
)
_GLOBALS = Kind(
    name="globals",
    about="the global variables",
    variable="variables",
    new="globals()",
    shown='($o.get("LEVEL"), "pow" in $o)',
    reset='globals().pop("pow", None); globals()["LEVEL"] = 1; globals().pop("EXTRA", None)',
    definitions="""
        def set_level(level):
            global LEVEL
            LEVEL = level
    """,
    table=actions("""
        common  number   name      level         LEVEL
        rare    number   dict      from_dict     $o["LEVEL"]
        rare    number   dict      from_globals  globals()["LEVEL"]
        rare    number   optional  extra         globals().get("EXTRA", 0)
        rare    number   builtin   builtin       pow(2, 3)
        common  write    name      set           set_level($v)
        common  write    name      raise_level   set_level(LEVEL + 1)
        rare    write    dict      set_in_dict   $o["LEVEL"] = $v
        rare    write    dict      set_in_globals globals()["LEVEL"] = $v
        rare    write    growth    add           globals()["EXTRA"] = $v
        rare    write    builtin   hide_builtin  globals()["pow"] = lambda a, b: $v
    """),
    weight=2,
    is_common=True,
    holders=MADE_BY_CALLER,
)
_CONTEXT = Kind(
    name="context_variable",
    about="a ContextVar",
    variable="level",
    new='contextvars.ContextVar("level", default=2)',
    shown="$o.get()",
    table=actions("""
        rare    number   value     get           $o.get()
        rare    write    value     set           $o.set($v)
        rare    write    undone    set_and_reset $o.reset($o.set($v))
    """),
    weight=0.3,
    holders=MADE_BY_CALLER,
)
_SCOPED = Kind(
    name="scoped_flag",
    about="a flag that generators set",
    variable="flags",
    new='{"level": 1, "exits": 0}',
    definitions="""
        def raised(flags, level):
            old, flags["level"] = flags["level"], level
            try:
                yield flags["level"]
                yield flags["exits"]
            finally:
                flags["level"] = old
                flags["exits"] += 1
        @contextlib.contextmanager
        def scope(flags, level):
            steps = raised(flags, level)
            yield next(steps)
            steps.close()
    """,
    table=actions("""
        common  number   item      level         $o["level"]
        common  number   item      exits         $o["exits"]
        common  numbers! generator each          raised($o, $v)
        common  write    context   in_scope      with scope($o, $v): $o["exits"] += $o["level"]
        rare    write    closing   close_early   steps = raised($o, $v); next(steps); steps.close()
        rare    write    lazy      start_late    steps = raised($o, $v); $o["level"] = 0; list(steps)
        rare    write    partly    stop_at_any   it = raised($o, $v); any(it); $o["exits"] += 1; it.close()
        common  write    item      set           $o["level"] = $v
    """),
    weight=1.2,
    is_common=True,
)

KINDS = (_CLOSURE, _DEFAULTS, _PARTIAL, _CALLABLE, _MEMOIZED, _GLOBALS, _CONTEXT, _SCOPED)
