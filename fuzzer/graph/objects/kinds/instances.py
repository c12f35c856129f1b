"""Configuration objects, dataclasses, and instances whose classes take part in reading or writing an attribute."""

from fuzzer.graph.objects.record import MADE_BY_CALLER, Kind, actions, only, without

# For any object with the attributes `scale` and `shift`, which may get one named `extra`.
ATTRIBUTES = actions("""
    common  number   attribute scale         $o.scale
    common  number   attribute shift         $o.shift
    common  number   optional  extra         getattr($o, "extra", 0)
    common  number   optional  has_extra     hasattr($o, "extra")
    rare    number   attribute by_getter     operator.attrgetter("scale")($o)
    rare    number   dir       in_dir        "extra" in dir($o)
    common  write    attribute set           $o.scale = $v
    common  write    attribute raise_scale   $o.scale += 1
    common  write    type      set_float     $o.scale = $v.5
    rare    write    type      to_float      $o.scale = float($o.scale)
    common  write    type      set_flag      $o.shift = not $o.shift
    common  write    attribute swap          $o.scale, $o.shift = $o.shift, $o.scale
    common  write    growth    add           setattr($o, "extra", $v)
    common  write    removal   delete        if hasattr($o, "extra"): del $o.extra
    rare    write    undone    add_and_delete $o.extra = $v; del $o.extra
    rare    write    order     reinsert      old = $o.scale; del $o.scale; $o.scale = old
    common  write    undone    set_and_reset old = $o.scale; $o.scale = $v; $o.shift = $o.scale; $o.scale = old
    rare    write    unbound   set_directly  object.__setattr__($o, "scale", $v)
""")
INSTANCE_DICT = actions("""
    common  number   dict-item from_dict     $o.__dict__["scale"]
    rare    number   dict-keys in_dict       "extra" in $o.__dict__
    rare    number   dict-keys get_from_dict vars($o).get("extra", 0)
    rare    number   dict-all  len_of_dict   len(vars($o))
    common  write    dict-item set_in_dict   $o.__dict__["scale"] = $v
    common  write    dict-item update_dict   vars($o).update(extra=$v, shift=1)
    rare    write    dict-item default_in_dict vars($o).setdefault("extra", $v)
    rare    write    dict-pop  pop_from_dict $o.__dict__.pop("extra", None)
""")
_WHOLE = actions("""
    common  numbers  dict-all  values        vars($o).values()
    common  value    dict-all  as_dict       dict(vars($o))
    common  number   copy      of_copy       copy.copy($o).scale
    common  value    deepcopy  deep_copied   vars(copy.deepcopy($o))
    rare    write    dict-pop  refill_dict   vars($o).clear(); vars($o).update(shift=1, scale=$v)
    rare    write    new-dict  replace_dict  $o.__dict__ = {"scale": $v, "shift": 1}
""")
_INIT = """
            def __init__(self):
                self.scale = 2
                self.shift = 3"""

_CONFIG = Kind(
    name="instance",
    about="a plain object",
    variable="config",
    new="Config()",
    shown="vars($o)",
    definitions=f"""
        class Config:{_INIT}
    """,
    table=ATTRIBUTES | INSTANCE_DICT | _WHOLE,
    weight=7,
    is_common=True,
)
_OF_DATACLASSES = actions("""
    common  value    fields    as_fields     dataclasses.asdict($o)
    common  value    fields    replaced      dataclasses.replace($o, scale=7)
    common  value    identity  itself        $o
    rare    number   equality  equals        $o == type($o)()
    rare    value    text      text          repr($o)
    common  write    fields    replace       $o = dataclasses.replace($o, scale=$v)
""")
_FIELDS = """
            scale: int = 2
            shift: int = 3
"""
_DATACLASS = _CONFIG.special(
    "dataclass",
    "a dataclass",
    "Settings()",
    3.5,
    is_common=True,
    definitions=f"""
        @dataclasses.dataclass
        class Settings:{_FIELDS}""",
    table=_CONFIG.table | _OF_DATACLASSES,
)
_FROZEN = _DATACLASS.special(
    "frozen_dataclass",
    "a frozen dataclass",
    "Frozen()",
    1.2,
    is_common=True,
    definitions=f"""
        @dataclasses.dataclass(frozen=True)
        class Frozen:{_FIELDS}""",
    table=_OF_DATACLASSES | only(_CONFIG.table, "scale extra values of_copy set_directly set_in_dict update_dict"),
)
_SLOTS = _CONFIG.special(
    "slots",
    "an object with __slots__",
    "Slotted()",
    1.2,
    shown="[getattr($o, name, None) for name in $o.__slots__]",
    definitions=f"""
        class Slotted:
            __slots__ = ("scale", "shift", "extra"){_INIT}
    """,
    table=ATTRIBUTES | only(_WHOLE, "of_copy"),
)
_NEW = "(scale=2, shift=3)"
_NAMESPACE = _CONFIG.special(
    "namespace",
    "a SimpleNamespace",
    f"types.SimpleNamespace{_NEW}",
    2,
    is_common=True,
    definitions="",
    table=without(_CONFIG.table, "replace_dict"),
)
_ARGUMENTS = _CONFIG.special(
    "parsed_arguments", "an argparse.Namespace", f"argparse.Namespace{_NEW}", 1, is_common=True, definitions=""
)
_FILLED = """
        def filled(holder):
            holder.scale, holder.shift = 2, 3
            return holder
"""
_PYTHON_MODULE = _CONFIG.special(
    "python_module",
    "a Python module",
    'filled(types.ModuleType("settings"))',
    2,
    is_common=True,
    shown='{name: value for name, value in vars($o).items() if "__" not in name}',
    definitions=_FILLED,
    table=ATTRIBUTES | INSTANCE_DICT,
    holders=MADE_BY_CALLER,
)
_THREAD_LOCAL = _CONFIG.special(
    "thread_local",
    "a threading.local",
    "filled(threading.local())",
    0.8,
    definitions=_FILLED,
    table=without(ATTRIBUTES, "set_directly") | INSTANCE_DICT,
)
_EXCEPTION = _CONFIG.special(
    "exception", "an exception", "filled(ValueError(1))", 0.4, definitions=_FILLED, table=ATTRIBUTES | INSTANCE_DICT
)
_FUNCTION = _CONFIG.special(
    "function_attributes",
    "a function with attributes",
    "filled(lambda: None)",
    1,
    definitions=_FILLED,
    table=ATTRIBUTES | INSTANCE_DICT,
)
_FALLBACK = _CONFIG.special(
    "getattr_fallback",
    "an object with __getattr__",
    "Lenient()",
    1.5,
    is_common=True,
    definitions=f"""
        class Lenient:{_INIT}
            def __getattr__(self, name):
                if name != "extra":
                    raise AttributeError(name)
                return self.shift + 1
    """,
    table=without(_CONFIG.table, "delete"),
)
_COUNTING = _CONFIG.special(
    "setattr_hook",
    "an object with __setattr__ and __delattr__",
    "Counting()",
    1.2,
    definitions=f"""
        class Counting:{_INIT}
            def __setattr__(self, name, value):
                object.__setattr__(self, "writes", getattr(self, "writes", 0) + 1)
                object.__setattr__(self, name, value)
            def __delattr__(self, name):
                object.__delattr__(self, name)
                self.shift += 1
    """,
)
_MAPPED = _CONFIG.special(
    "getattribute_hook",
    "an object with __getattribute__",
    "Mapped()",
    1,
    is_common=True,
    definitions=f"""
        class Mapped:{_INIT}
            def __getattribute__(self, name):
                return super().__getattribute__("shift" if name == "extra" else name)
    """,
    table=without(_CONFIG.table, "delete"),
)
_PROPERTY = _CONFIG.special(
    "property",
    "an object with a property",
    "Derived()",
    2,
    is_common=True,
    definitions="""
        class Derived:
            shift = 3
            @property
            def scale(self):
                return self.shift + 1
            @scale.setter
            def scale(self, value):
                self.shift = value * 2
    """,
    table=without(_CONFIG.table, "reinsert from_dict"),
)
_CACHED = _CONFIG.special(
    "cached_property",
    "an object with a cached_property",
    "Cached()",
    1.2,
    is_common=True,
    definitions="""
        class Cached:
            shift = 3
            @functools.cached_property
            def scale(self):
                return self.shift + 1
    """,
    table=without(_CONFIG.table, "from_dict")
    | actions("""
        common  write    dict-pop  forget        $o.__dict__.pop("scale", None); $o.shift = $v
    """),
)
_DESCRIPTOR = _CONFIG.special(
    "descriptor",
    "an object with a descriptor",
    "Checked()",
    1,
    definitions="""
        class Doubled:
            def __get__(self, owner, _type):
                return owner.__dict__.get("scale", 1)
            def __set__(self, owner, value):
                owner.__dict__["scale"] = value * 2
        class Checked:
            scale, shift = Doubled(), 3
    """,
    table=without(_CONFIG.table, "reinsert from_dict"),
)

KINDS = (
    *(_CONFIG, _DATACLASS, _FROZEN, _SLOTS, _NAMESPACE, _ARGUMENTS, _PYTHON_MODULE, _THREAD_LOCAL, _EXCEPTION),
    *(_FUNCTION, _FALLBACK, _COUNTING, _MAPPED, _PROPERTY, _CACHED, _DESCRIPTOR),
)
