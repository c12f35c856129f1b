"""Classes that change, and objects that Python's own syntax calls.

A kind that writes to a class makes that class anew for each object, so that no run sees what another wrote.
"""

from fuzzer.graph.objects.record import MADE_BY_CALLER, Kind, actions

_INHERITED = Kind(
    name="inherited_attribute",
    about="an attribute that comes from a class",
    variable="layer",
    new="new_layer()",
    shown='[vars(owner).get("scale") for owner in ($o, *type($o).__mro__)]',
    definitions="""
        def new_layer():
            class Base:
                scale = 2
            class Layer(Base):
                def inherited(self):
                    return super().scale
            return Layer()
    """,
    table=actions("""
        common  number   instance  scale         $o.scale
        common  number   class     of_class      type($o).scale
        common  number   class     of_own_class  $o.__class__.scale
        rare    number   super     of_super      $o.inherited()
        common  number   optional  extra         getattr($o, "extra", 0)
        common  number   optional  has_extra     hasattr($o, "extra")
        rare    number   optional-of-class class_has_extra hasattr(type($o), "extra")
        rare    number   class-dict in_class     "scale" in type($o).__dict__
        common  write    instance  set           $o.scale = $v
        common  write    instance  raise_scale   $o.scale += 1
        rare    write    removal   uncover       vars($o).pop("scale", None)
        common  write    class     set_in_class  type($o).scale = $v
        common  write    class     raise_in_class type($o).scale += 1
        common  write    base      set_in_base   type($o).__base__.scale = $v
        common  write    growth    add_to_class  type($o).extra = $v
        rare    write    growth    add_to_base   type($o).__base__.extra = $v
        rare    write    removal   uncover_base  if "scale" in vars(type($o)): del type($o).scale
        rare    write    property  add_property  type($o).extra = property(lambda self: $v)
        rare    write    new-class change_class  $o.__class__ = type("Other", (type($o),), {"scale": $v})
    """),
    weight=4,
    is_common=True,
    holders=MADE_BY_CALLER,
)
_CLASS = Kind(
    name="class_settings",
    about="a class that holds settings",
    variable="Flags",
    new="new_class()",
    shown='{name: value for name, value in vars($o).items() if name in ("scale", "extra", "sizes")}',
    definitions="""
        def new_class():
            class Flags:
                scale, sizes = 2, [1]
                @classmethod
                def step(cls):
                    cls.scale += 1
                    return cls.scale
            return Flags
    """,
    table=actions("""
        common  number   attribute scale         $o.scale
        common  numbers  list      sizes         $o.sizes
        common  number   instance  of_instance   $o().scale
        common  number   optional  extra         getattr($o, "extra", 0)
        common  number   optional  has_extra     hasattr($o, "extra")
        rare    number   class-dict from_dict    $o.__dict__["scale"]
        rare    value    name      name          $o.__name__
        common  number!  attribute stepped       $o.step()
        common  write    attribute set           $o.scale = $v
        common  write    list      append        $o.sizes.append($v)
        rare    write    list      add_through_instance $o().sizes += [$v]
        common  write    growth    add           $o.extra = $v
        rare    write    removal   delete        if hasattr($o, "extra"): del $o.extra
        rare    write    name      rename        $o.__name__ = "Flags$v"
        rare    write    init      patch_init    $o.__init__ = lambda self: setattr(self, "scale", $v)
        rare    write    method    patch_step    $o.step = classmethod(lambda cls: $v)
    """),
    weight=3,
    is_common=True,
    holders=MADE_BY_CALLER,
)
_METHODS = Kind(
    name="patched_method",
    about="an object whose method is replaced",
    variable="block",
    new="new_block()",
    shown="$o.apply(1)",
    definitions="""
        def new_block():
            class Base:
                def apply(self, t):
                    return t + 1
            class Block(Base):
                def twice(self, t):
                    return super().apply(t) * 2
            return Block()
    """,
    table=actions("""
        common  tensor   method    apply         $o.apply($x)
        common  tensor   super     twice         $o.twice($x)
        rare    tensor   class     unbound       type($o).apply($o, $x)
        rare    tensor   method    by_caller     operator.methodcaller("apply", $x)($o)
        common  write    instance  patch         $o.apply = lambda t: t + $v
        common  write    instance  bind          $o.apply = types.MethodType(lambda self, t: t - $v, $o)
        rare    write    removal   unpatch       vars($o).pop("apply", None)
        common  write    class     patch_class   type($o).apply = lambda self, t: t * $v
        common  write    base      patch_base    type($o).__base__.apply = lambda self, t: t + $v
        rare    write    class     make_static   type($o).apply = staticmethod(lambda *ts: ts[-1] + $v)
    """),
    weight=3,
    is_common=True,
    holders=MADE_BY_CALLER,
)
_PROTOCOLS = Kind(
    name="special_methods",
    about="an object whose special methods are replaced",
    variable="box",
    new="new_box()",
    shown="($o.size, list(vars($o)), [name for name, value in vars(type($o)).items() if callable(value)])",
    definitions="""
        def new_box():
            class Box:
                size = 2
                def __len__(self):
                    return self.size
                def __getitem__(self, i):
                    return range(self.size)[i]
                def __call__(self, t):
                    return t + self.size
            return Box()
    """,
    table=actions("""
        rare    number   len       len           len($o)
        rare    number   truth     truth         bool($o)
        rare    number   item      item          $o[0]
        rare    numbers  iteration each          $o
        rare    number   search    contains      1 in $o
        rare    tensor   call      call          $o($x)
        rare    number   equality  equals        $o == 2
        rare    number   optional  extra         getattr($o, "extra", 0)
        rare    number   attribute size          $o.size
        rare    write    attribute resize        $o.size = $v
        rare    write    replacing patch_len     type($o).__len__ = lambda self: 0
        rare    write    replacing patch_item    type($o).__getitem__ = lambda self, i: ($v, 1)[i]
        rare    write    replacing patch_call    type($o).__call__ = lambda self, t: t * $v
        rare    write    adding    add_bool      type($o).__bool__ = lambda self: False
        rare    write    adding    add_iter      type($o).__iter__ = lambda self: iter([$v])
        rare    write    adding    add_contains  type($o).__contains__ = lambda self, n: False
        rare    write    adding    add_equals    type($o).__eq__ = lambda self, other: True
        rare    write    adding    add_getattr   type($o).__getattr__ = lambda self, name: $v
        rare    write    instance  shadow_call   $o.__call__ = lambda t: t - $v
        rare    write    instance  shadow_len    $o.__len__ = lambda: $v
    """),
    weight=2,
    holders=MADE_BY_CALLER,
)
_METER = Kind(
    name="meter",
    about="an object with in-place operators and a context",
    variable="meter",
    new="Meter()",
    shown="vars($o)",
    definitions="""
        class Meter:
            total = depth = 0
            def __iadd__(self, n):
                self.total += n
                return self
            def __enter__(self):
                self.depth += 1
            def __exit__(self, kind, *_):
                self.depth -= 1
                self.total += 1
                return kind is KeyError
    """,
    table=actions("""
        common  number   attribute total         $o.total
        common  number   attribute depth         $o.depth
        common  write    in-place  add           $o += $v
        common  write    context   enter         with $o: $o.total += $o.depth
        rare    write    error     swallow       with $o: raise KeyError($v)
        rare    write    context   enter_twice   with $o, $o: $o.total = $o.depth
        rare    write    stack     enter_stack   with contextlib.ExitStack() as stack: stack.enter_context($o)
        common  write    attribute reset         $o.total = $v
    """),
    weight=1.5,
    is_common=True,
)
_LINKED = Kind(
    name="linked_objects",
    about="objects that may be one object",
    variable="tree",
    new="Tree(Leaf(), Leaf())",
    shown="($o, $o.left is $o.right)",
    definitions="""
        @dataclasses.dataclass
        class Leaf:
            scale: int = 2
        @dataclasses.dataclass
        class Tree:
            left: Leaf
            right: Leaf
    """,
    table=actions("""
        common  number   attribute left          $o.left.scale
        common  number   attribute right         $o.right.scale
        common  number   identity  are_one       $o.left is $o.right
        rare    number   id        same_id       id($o.left) == id($o.right)
        rare    number   equality  are_equal     $o.left == $o.right
        rare    number   weakref   weakly        weakref.ref($o.right)().scale
        common  number!  sharing   set_and_read  setattr($o.left, "scale", $v) or $o.right.scale
        common  value    identity  part          $o.left
        common  write    attribute raise_left    $o.left.scale += 1
        common  write    sharing   share         $o.right = $o.left
        common  write    sharing   separate      $o.right = Leaf($o.left.scale)
        rare    write    sharing   share_new     $o.left = $o.right = Leaf($v)
        common  write    order     swap          $o.left, $o.right = $o.right, $o.left
        rare    write    copy      copy_left     $o.right = copy.copy($o.left); $o.left.scale = $v
    """),
    weight=2.5,
    is_common=True,
)

KINDS = (_INHERITED, _CLASS, _METHODS, _PROTOCOLS, _METER, _LINKED)
