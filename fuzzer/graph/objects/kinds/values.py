"""Values that cannot change, so that a write gives their variable another."""

from fuzzer.graph.objects.record import Kind, actions

_NUMBER = Kind(
    name="number",
    about="a Python number",
    variable="step",
    new="2",
    table=actions("""
        common  number   value     value         $o
        common  number   arithmetic halved       $o // 2
        common  number   arithmetic remainder    $o % 3
        common  number   comparison is_large     $o > 4
        common  number   truth     truth         bool($o)
        common  number   extreme   clamped       min(max($o, 1), 5)
        common  number   rounding  whole         int($o)
        rare    number   rounding  rounded       round($o)
        rare    number   rounding  floor         math.floor($o)
        rare    number   sign      sign          math.copysign(1, $o)
        common  number   type      is_int        isinstance($o, int)
        rare    number   type      is_true       $o is True
        common  number   search    is_listed     $o in (2, 5, 7)
        common  number   lookup    looked_up     {2: 1, 5: 3}.get($o, 0)
        rare    value    text      text          str($o)
        common  write    value     set           $o = $v
        common  write    value     step          $o += 1
        common  write    sign      negate        $o = -$o
        common  write    float     set_float     $o = $v.5
        common  write    float     halve         $o *= 0.5
        rare    write    type      to_float      $o = float($o)
        rare    write    zero      to_zero       $o = 0.0
        common  write    type      to_bool       $o = not $o
    """),
    weight=5,
    is_common=True,
)
_FLOAT = _NUMBER.special("float", "a Python float", "0.0", 1.5, variable="rate", is_common=True)
_OPTIONAL = Kind(
    name="optional",
    about="a value that may be None",
    variable="limit",
    new="None",
    table=actions("""
        common  number   identity  is_none       $o is None
        common  number   truth     or_default    $o or 3
        common  value    identity  itself        $o
        common  write    value     set           $o = $v
        common  write    value     set_once      if $o is None: $o = $v
        common  write    zero      to_zero       $o = 0
        rare    write    zero      to_false      $o = False
    """),
    weight=1,
    is_common=True,
)
_STRING = Kind(
    name="string",
    about="a string",
    variable="mode",
    new='"sum"',
    table=actions("""
        common  number   equality  equals        $o == "sum"
        common  number   search    is_listed     $o in ("mean", "max")
        common  number   method    starts_with   $o.startswith("s")
        rare    number   size      len           len($o)
        common  value    text      formatted     "%s_{}".format(1) % $o
        common  write    value     set           $o = "mean"
        common  write    in-place  add           $o += "$v"
        rare    write    method    upper         $o = $o.upper()
    """),
    weight=0.8,
    is_common=True,
)
_ENUM = Kind(
    name="enum",
    about="a member of an enum",
    variable="phase",
    new="Phase.TRAIN",
    definitions="""
        class Phase(enum.IntEnum):
            TRAIN, TEST = 1, 2
        class Stage(enum.Enum):
            TRAIN = 1
    """,
    table=actions("""
        common  number   identity  is_train      $o is Phase.TRAIN
        common  number   equality  equals        $o == Phase.TRAIN
        common  number   attribute value         getattr($o, "value", 0)
        common  value    identity  itself        $o
        common  write    value     set           $o = Phase.TEST
        rare    write    type      other_enum    $o = Stage.TRAIN
        rare    write    type      to_int        $o = 1
    """),
    weight=0.8,
    is_common=True,
)
_RANGE = Kind(
    name="range",
    about="a range or a slice",
    variable="span",
    new="range(1, 3)",
    table=actions("""
        common  number   attribute stop          $o.stop
        common  numbers  slice     sliced        [1, 2, 3, 4, 5][$o.start : $o.stop : $o.step]
        rare    value    identity  itself        $o
        common  write    value     set           $o = range(1, $v)
        rare    write    equal     equal_range   $o = range(1, 2, $v + 1)
        common  write    type      to_slice      $o = slice(1, $v)
    """),
    weight=0.6,
)
_NUMBER_SUBCLASS = Kind(
    name="int_subclass",
    about="a subclass of int",
    variable="size",
    new="Size(2)",
    shown='($o, getattr($o, "tag", None))',
    definitions="class Size(int):\n    pass",
    table=actions("""
        rare    number   value     value         int($o)
        rare    number   arithmetic doubled      $o * 2
        rare    number   attribute tag           getattr($o, "tag", 0)
        rare    write    value     set           $o = Size($v)
        rare    write    attribute set_tag       $o.tag = $v
    """),
    weight=0.3,
)

KINDS = (_NUMBER, _FLOAT, _OPTIONAL, _STRING, _ENUM, _RANGE, _NUMBER_SUBCLASS)
