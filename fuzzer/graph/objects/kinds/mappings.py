"""Dicts, their kin, and views of them."""

from fuzzer.graph.objects.record import MADE_BY_CALLER, Kind, actions, only, without

_READS = actions("""
    common  number   size      len           len($o)
    common  number   size      truth         bool($o)
    common  number   item      item          $o["b"]
    common  number   lookup    get           $o.get("a", 0)
    common  number   lookup    get_new       $o.get("d", 0)
    common  number   search    contains      "a" in $o
    common  number   search    contains_new  "d" in $o
    rare    number   search    in_keys       "d" in $o.keys()
    common  numbers  order     values        $o.values()
    common  numbers  order     keys          map(ord, $o)
    common  numbers  order     items         (ord(k) % 8 * n for k, n in $o.items())
    common  number   order     first_key     ord(next(iter($o)))
    rare    numbers  reversed  backwards     map(ord, reversed($o))
    rare    numbers  unpacking keywords      (lambda **given: given)(**$o).values()
    rare    number   equality  equals        $o == {"a": 1, "b": 2, "c": 3}
    rare    number   equality  same_keys     $o.keys() == {"a", "b", "c"}
    common  value    identity  itself        $o
    common  value    unpacking merged        {**$o, "e": 5}
    common  value    unpacking as_dict       dict($o)
    common  value    copy      copy          $o.copy()
    rare    value    copy      copied        copy.copy($o)
    rare    value    deepcopy  deep_copied   copy.deepcopy($o)
    rare    value    operator  union         $o | {"e": 5}
    rare    value    text      text          str($o)
""")
_WRITES = actions("""
    common  number!  removal   popped        $o.pop("a", 0)
    common  number!  default   defaulted     $o.setdefault("d", $v)
    common  write    item      set           $o["b"] = $v
    common  write    item      raise_item    $o["b"] += 1
    rare    write    type      to_float      $o["b"] = float($o["b"])
    rare    write    type      to_bool       $o["a"] = True
    common  write    growth    set_new       $o["d"] = $v
    common  write    update    update        $o.update(b=$v, d=1)
    common  write    update    update_from   $o.update({"a": $v})
    rare    write    in-place  unite         $o |= {"d": $v}
    common  write    removal   pop           $o.pop("a", None)
    common  write    removal   delete        if "c" in $o: del $o["c"]
    rare    write    removal   pop_item      $o.popitem(); $o["b"] = 2
    common  write    removal   refill        $o.clear(); $o["b"] = $v
    common  write    order     reinsert      $o["b"] = $o.pop("b")
    rare    write    exchange  rename        $o["d"] = $o.pop("a", 1)
    rare    write    undone    add_and_pop   $o["e"] = $v; del $o["e"]
    rare    write    undone    set_and_reset old = $o["b"]; $o["b"] = $v; $o["b"] = old
    common  write    item      raise_all     for k in $o: $o[k] += 1
    rare    write    live      late_view     view = $o.values(); $o["d"] = $v; $o["b"] = sum(view)
    rare    write    lazy      late_iterator it = iter($o.values()); $o["b"] = $v; $o["b"] = sum(it)
    rare    write    init      init_again    $o.__init__(d=$v)
""")
_TAG = actions("""
    rare    number   attribute tag           getattr($o, "tag", 0)
    rare    write    attribute set_tag       $o.tag = $v
""")
_NEW = "(a=1, b=2, c=3)"

_DICT = Kind(
    name="dict",
    about="a dict",
    variable="table",
    new='{"a": 1, "b": 2, "c": 3}',
    table=_READS | _WRITES,
    weight=8,
    is_common=True,
)
_ORDERED = _DICT.special(
    "ordered_dict",
    "an OrderedDict",
    f"collections.OrderedDict{_NEW}",
    4,
    shown="($o, vars($o))",
    is_common=True,
    table=_DICT.table
    | _TAG
    | actions("""
        common  write    move      move_to_end   $o.move_to_end("b")
        common  write    move      move_to_front $o.move_to_end("b", last=False)
        common  write    removal   pop_oldest    $o.popitem(last=False); $o["b"] = 2
        rare    number   equality  same_order    $o == collections.OrderedDict(a=1, b=2, c=3)
    """),
)
_ORDERED_SUBCLASS = _ORDERED.special(
    "ordered_dict_subclass",
    "a subclass of OrderedDict",
    f"Output{_NEW}",
    1.5,
    definitions="class Output(collections.OrderedDict):\n    pass",
)
_MISSING = actions("""
    common  number!  missing   missing       $o["e"]
    common  write    missing   count         $o["d"] += 1
""")
_DEFAULT = _DICT.special(
    "defaultdict",
    "a defaultdict",
    "collections.defaultdict(int, a=1, b=2, c=3)",
    2.5,
    shown="($o, $o.default_factory)",
    is_common=True,
    table=without(_DICT.table, "init_again")
    | _MISSING
    | actions("""
        rare    write    factory   set_factory   $o.default_factory = float
        rare    value    factory   factory       $o.default_factory
    """),
)
_COUNTER = _DICT.special(
    "counter",
    "a Counter",
    f"collections.Counter{_NEW}",
    1.5,
    table=without(_DICT.table, "union")
    | _MISSING
    | actions("""
        rare    numbers  counts    most_common   (n for _, n in $o.most_common(2))
        rare    write    counts    count_all     $o.update("abd")
        rare    write    counts    subtract      $o.subtract(a=1)
        rare    write    in-place  add           $o += collections.Counter(a=$v)
    """),
)
_SUBCLASS = _DICT.special(
    "dict_subclass",
    "a subclass of dict",
    f"Table{_NEW}",
    2.5,
    shown="($o, vars($o))",
    definitions="class Table(dict):\n    pass",
    table=_DICT.table | _TAG,
)
_OVERRIDING = _SUBCLASS.special(
    "overriding_dict",
    "a dict with methods of its own",
    f"Shifting{_NEW}",
    1.5,
    definitions="""
        class Shifting(dict):
            def __getitem__(self, key):
                return super().__getitem__(key) + 1
            def __setitem__(self, key, n):
                super().__setitem__(key, n + 2)
            def __missing__(self, key):
                return 7
    """,
    table=_SUBCLASS.table | _MISSING,
)
_BY_ATTRIBUTE = actions("""
    common  number   attribute attribute     $o.b
    common  number   attribute has_new       hasattr($o, "d")
    common  write    attribute set_attribute $o.b = $v
    common  write    attribute add_attribute $o.d = $v
""")
_ATTRIBUTE_DICT = _SUBCLASS.special(
    "attribute_dict",
    "a dict whose items are attributes too",
    f"Options{_NEW}",
    1.5,
    is_common=True,
    definitions="""
        class Options(dict):
            def __getattr__(self, key):
                if key not in self:
                    raise AttributeError(key)
                return self[key]
            def __setattr__(self, key, n):
                self[key] = n
    """,
    table=only(_DICT.table, "len item get_new values itself copy set set_new update pop") | _BY_ATTRIBUTE,
)
_OWN_DICT = _SUBCLASS.special(
    "own_dict",
    "a dict that is its own __dict__",
    f"Bunch{_NEW}",
    0.8,
    definitions="""
        class Bunch(dict):
            def __init__(self, **items):
                super().__init__(**items)
                self.__dict__ = self
    """,
    table=_ATTRIBUTE_DICT.table,
)
_USER_DICT = _DICT.special(
    "user_dict",
    "a UserDict",
    f"collections.UserDict{_NEW}",
    1,
    shown="vars($o)",
    table=without(_DICT.table, "backwards"),
)
_CHAIN = _DICT.special(
    "chain_map",
    "a ChainMap",
    'collections.ChainMap({"a": 1, "b": 2, "c": 3}, {"b": 5})',
    0.6,
    shown="$o.maps",
    table=without(_DICT.table, "backwards init_again")
    | actions("""
        rare    write    layers    set_below     $o.maps[-1]["d"] = $v
        rare    write    layers    add_layer     $o.maps.insert(0, {"b": $v, "c": 1})
    """),
)
_KEYED = Kind(
    name="keyed_dict",
    about="a dict whose keys are no strings",
    variable="by_layer",
    new="{0: [1], 1: [2], (1, 2): [3]}",
    table=only(_READS, "len itself copy deep_copied")
    | actions("""
        common  numbers  item      item          $o[1]
        common  numbers  lookup    get           $o.get(2, ())
        common  numbers  order     values        map(sum, $o.values())
        common  value    keys      keys          list($o)
        rare    number   search    contains      (1, 2) in $o
        common  write    growth    append        $o.setdefault(2, []).append($v)
        common  write    item      extend        $o[1] += [$v]
        common  write    sharing   share         $o[2] = $o[1]
        common  write    order     reinsert      $o[0] = $o.pop(0)
        rare    write    key       equal_key     $o[True] = [$v]
        rare    write    key       float_key     $o[1.0] = $o.pop(1)
        rare    write    removal   pop           $o.pop((1, 2), None)
    """),
    weight=2,
    is_common=True,
)
_VIEWS = Kind(
    name="dict_views",
    about="views of a dict",
    variable="views",
    new='views_of({"a": 1, "b": 2})',
    shown="$o.table",
    definitions="""
        def views_of(table):
            proxy = types.MappingProxyType(table)
            return types.SimpleNamespace(table=table, keys=table.keys(), values=table.values(), proxy=proxy)
    """,
    table=actions("""
        rare    numbers  keys      keys          map(ord, $o.keys)
        rare    number   keys      contains      "d" in $o.keys
        rare    numbers  values    values        $o.values
        rare    number   proxy     item          $o.proxy["b"]
        rare    number   proxy     get_new       $o.proxy.get("d", 0)
        rare    numbers  proxy     proxy_values  $o.proxy.values()
        rare    write    item      set           $o.table["b"] = $v
        rare    write    keys      set_new       $o.table["d"] = $v
        rare    write    keys      pop           $o.table.pop("a", None)
        rare    write    keys      reinsert      $o.table["a"] = $o.table.pop("a", 1)
    """),
    weight=1.2,
)
_ENVIRONMENT = Kind(
    name="environment",
    about="os.environ",
    variable="environment",
    new="os.environ",
    shown='$o.get("MODEL_LEVEL")',
    reset='os.environ.pop("MODEL_LEVEL", None)',
    holders=MADE_BY_CALLER,
    table=actions("""
        common  number   lookup    get           int($o.get("MODEL_LEVEL", "0"))
        common  number   lookup    getenv        int(os.getenv("MODEL_LEVEL", "0"))
        common  number   search    contains      "MODEL_LEVEL" in os.environ
        common  write    item      set           $o["MODEL_LEVEL"] = "$v"
        common  write    removal   pop           $o.pop("MODEL_LEVEL", None)
    """),
    weight=0.6,
    is_common=True,
)

KINDS = (
    *(_DICT, _ORDERED, _ORDERED_SUBCLASS, _DEFAULT, _COUNTER, _SUBCLASS, _OVERRIDING, _ATTRIBUTE_DICT, _OWN_DICT),
    *(_USER_DICT, _CHAIN, _KEYED, _VIEWS, _ENVIRONMENT),
)
