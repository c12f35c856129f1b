"""Lists, deques, tuples and sets."""

from fuzzer.graph.objects.record import Kind, actions, only, without

_READS = actions("""
    common  number   size      len           len($o)
    common  number   size      truth         bool($o)
    common  number   item      first         $o[0]
    common  number   item      last          $o[-1]
    common  numbers  order     each          $o
    common  number   order     total         sum($o)
    common  numbers  order     numbered      (i * n for i, n in enumerate($o))
    common  numbers  order     zipped        [a - b for a, b in zip($o, (1, 5, 2, 7))]
    common  numbers  reversed  backwards     reversed($o)
    common  numbers  slice     tail          $o[1:]
    common  number   search    contains      3 in $o
    rare    number   search    count         $o.count(2)
    rare    number   search    index         $o.index($o[-1])
    rare    numbers  order     sorted        sorted($o, reverse=True)
    rare    number   equality  equals        $o == type($o)((1, 2, 3))
    common  number   type      is_list       isinstance($o, list)
    common  value    identity  itself        $o
    rare    value    copy      copied        copy.copy($o)
    rare    value    deepcopy  deep_copied   copy.deepcopy($o)
    rare    value    operator  doubled       $o + $o
    rare    value    operator  repeated      $o * 2
    rare    value    text      text          str($o)
""")
_WRITES = actions("""
    common  number!  removal   popped        $o.pop()
    rare    value    copy      copy          $o.copy()
    common  write    growth    append        $o.append($v)
    common  write    growth    extend        $o.extend([$v, 1])
    common  write    growth    insert        $o.insert(1, $v)
    rare    write    self      extend_self   $o.extend($o)
    common  write    in-place  add           $o += [$v]
    rare    write    in-place  repeat        $o *= 2
    common  write    item      set_first     $o[0] = $v
    common  write    item      raise_last    $o[-1] += 1
    rare    write    type      to_float      $o[0] = float($o[0])
    rare    write    type      to_bool       $o[0] = True
    common  write    item      swap          $o[0], $o[-1] = $o[-1], $o[0]
    common  write    removal   pop           $o.pop()
    rare    write    removal   remove        $o.remove($o[-1])
    common  write    removal   delete        del $o[0]
    common  write    removal   refill        $o.clear(); $o.extend([$v, 2])
    rare    write    order     reverse       $o.reverse()
    rare    write    init      init_again    $o.__init__([$v, 1])
""")
_OF_LISTS = actions("""
    common  write    removal   pop_first     $o.pop(0)
    rare    write    sort      sort          $o.sort(reverse=True)
    rare    write    sort      sort_by_key   $o.sort(key=lambda n: n % 2)
    common  write    slice     set_slice     $o[1:] = [$v]
    rare    write    slice     set_steps     $o[::2] = [n + 1 for n in $o[::2]]
    rare    write    slice     delete_slice  del $o[2:]
    rare    write    live      grow_in_loop  for n in $o: $o.extend([n] * (len($o) < 5))
    rare    write    live      cut_in_loop   for n in $o: $o.remove(n)
    rare    write    live      late_iterator it = iter($o); $o[-1] = $v; $o[0] = sum(it)
    rare    write    reversed  late_reversed it = reversed($o); $o[0] = $v; $o[-1] = sum(it)
    rare    write    lazy      late_map      it = map(abs, $o); $o.append($v); $o[0] = sum(it)
    rare    write    lazy      late_zip      it = enumerate($o); $o[-1] = $v; $o[0] = sum(n for _, n in it)
""")
_TAG = actions("""
    rare    number   attribute tag           getattr($o, "tag", 0)
    rare    write    attribute set_tag       $o.tag = $v
""")
_HEAP = actions("""
    rare    write    heap      heap_push     heapq.heappush($o, 0)
    rare    write    unbound   list_append   list.append($o, $v)
""")

LIST = Kind(
    name="list",
    about="a list",
    variable="items",
    new="[1, 2, 3]",
    table=_READS | _WRITES | _OF_LISTS | _HEAP,
    weight=8,
    is_common=True,
)
LIST_SUBCLASS = LIST.special(
    "list_subclass",
    "a subclass of list",
    "Items([1, 2, 3])",
    3,
    shown="($o, vars($o))",
    definitions="class Items(list):\n    pass",
    table=LIST.table | _TAG,
)
_OVERRIDING_LIST = LIST_SUBCLASS.special(
    "overriding_list",
    "a list with methods of its own",
    "Doubling([1, 2, 3])",
    1.5,
    shown="(list.copy($o), vars($o))",
    definitions="""
        class Doubling(list):
            def append(self, n):
                super().append(2 * n)
            def __getitem__(self, i):
                return super().__getitem__(i) * 2
            def __iter__(self):
                return iter([n + 1 for n in list.copy(self)])
            def __len__(self):
                return super().__len__() + 1
    """,
    table=without(LIST_SUBCLASS.table, "set_steps index remove cut_in_loop"),
)
_USER_LIST = LIST.special(
    "user_list", "a UserList", "collections.UserList([1, 2, 3])", 0.7, shown="vars($o)", table=_READS | _WRITES | _TAG
)
_BYTES = LIST.special(
    "bytearray",
    "a bytearray",
    "bytearray([1, 2, 3])",
    0.3,
    table=only(LIST.table, "len first each total tail contains popped append extend set_first delete reverse"),
)

_OF_DEQUES = actions("""
    common  write    growth    append_left   $o.appendleft($v)
    rare    write    growth    extend_left   $o.extendleft([$v, 1])
    common  number!  removal   popped_left   $o.popleft()
    rare    write    rotation  rotate        $o.rotate(1)
    rare    number   limit     limit         $o.maxlen or 0
    rare    write    limit     bound         $o = collections.deque($o, maxlen=$v)
""")
_DEQUE = Kind(
    name="deque",
    about="a deque",
    variable="queue",
    new="collections.deque([1, 2, 3])",
    table=without(_READS, "tail") | _WRITES | _OF_DEQUES,
    weight=2.5,
    is_common=True,
)
_BOUNDED_DEQUE = _DEQUE.special(
    "bounded_deque",
    "a deque with a maxlen",
    "collections.deque([1, 2, 3], maxlen=3)",
    1.2,
    table=without(_DEQUE.table, "insert"),
    is_common=True,
)
_DEQUE_SUBCLASS = _DEQUE.special(
    "deque_subclass",
    "a subclass of deque",
    "Queue([1, 2, 3])",
    0.7,
    definitions="class Queue(collections.deque):\n    pass",
)

_TUPLE = Kind(
    name="tuple",
    about="a tuple",
    variable="sizes",
    new="(1, 2, 3)",
    table=_READS
    | actions("""
        common  write    in-place  add           $o += ($v,)
        common  write    item      set_first     $o = ($v, *$o[1:])
        rare    write    type      to_float      $o = tuple(float(n) for n in $o)
        common  write    type      to_list       $o = list($o)
        common  write    order     reverse       $o = $o[::-1]
    """),
    weight=1.5,
    is_common=True,
)
_NAMED_TUPLE = Kind(
    name="namedtuple",
    about="a namedtuple",
    variable="pair",
    new="Pair(1, [2])",
    shown='($o, getattr($o, "__dict__", None))',
    definitions="""
        class Pair(collections.namedtuple("Pair", "scale sizes")):
            pass
        Other = collections.namedtuple("Other", "sizes scale")
    """,
    table=_TAG
    | only(_READS, "itself copied deep_copied")
    | actions("""
        common  number   attribute scale         $o.scale
        common  numbers  attribute sizes         $o.sizes
        rare    value    fields    as_dict       $o._asdict()
        rare    value    fields    fields        $o._fields
        common  value    fields    replaced      $o._replace(scale=7)
        common  write    fields    replace       $o = $o._replace(scale=$v)
        common  write    growth    append        $o.sizes.append($v)
        rare    write    type      other_type    $o = Other([1], 2)
    """),
    weight=1.5,
    is_common=True,
)
_NESTED = Kind(
    name="nested_lists",
    about="a list of lists that may be one list",
    variable="rows",
    new="[[1, 2], [1, 2]]",
    table=only(_READS, "len itself deep_copied")
    | actions("""
        common  numbers  item      first_row     $o[0]
        common  numbers  item      last_row      $o[-1]
        common  numbers  order     totals        map(sum, $o)
        rare    number   identity  are_one       $o[0] is $o[-1]
        common  value    identity  row           $o[0]
        common  number!  sharing   grown         $o[0].append(1) or len($o[-1])
        common  write    growth    append        $o[0].append($v)
        common  write    in-place  add           $o[-1] += [$v]
        common  write    item      set_item      $o[-1][0] = $v
        common  write    sharing   share         $o[-1] = $o[0]
        rare    write    sharing   share_new     $o[0] = $o[-1] = [$v]
        common  write    sharing   separate      $o[-1] = list($o[0])
        rare    write    order     swap          $o.reverse()
        rare    write    removal   move          row = $o.pop(0); row.append($v); $o.append(row)
    """),
    weight=3,
    is_common=True,
)

# The order of a set is not specified, so no read depends on it.
_SET = Kind(
    name="set",
    about="a set",
    variable="seen",
    new="{1, 2, 3}",
    table=only(_READS, "len truth total sorted contains equals itself copied")
    | actions("""
        common  number   search    lacks         5 not in $o
        rare    number   operator  is_subset     $o <= {1, 2, 3, 4}
        rare    value    operator  union         $o | {7}
        rare    value    operator  common        $o.intersection([2, 3, 5])
        common  write    growth    add           $o.add($v)
        common  write    growth    update        $o.update([5, $v])
        common  write    removal   discard       $o.discard(3)
        rare    write    removal   remove        $o.remove(min($o))
        rare    write    exchange  exchange      $o.discard(3); $o.add(5)
        rare    write    type      to_float      $o.discard(2); $o.add(2.0)
        common  write    removal   clear         $o.clear()
        common  write    in-place  unite         $o |= {$v}
        rare    write    in-place  subtract      $o -= {1, 3}
        rare    write    in-place  intersect     $o &= {1, 2, $v}
        rare    write    in-place  toggle        $o ^= {3, 5}
        rare    write    update    take_away     $o.difference_update([3])
        rare    write    update    keep          $o.intersection_update([1, 3])
        rare    write    update    flip          $o.symmetric_difference_update([3, $v])
    """),
    weight=3,
    is_common=True,
)
_SET_SUBCLASS = _SET.special(
    "set_subclass",
    "a subclass of set",
    "Seen({1, 2, 3})",
    1.2,
    shown="($o, vars($o))",
    definitions="class Seen(set):\n    pass",
    table=_SET.table | _TAG,
)
_FROZEN_SET = _SET.special(
    "frozenset",
    "a frozenset",
    "frozenset({1, 2, 3})",
    0.4,
    table=only(_SET.table, "len total contains lacks union itself unite subtract toggle"),
)

KINDS = (
    *(LIST, LIST_SUBCLASS, _OVERRIDING_LIST, _USER_LIST, _BYTES, _DEQUE, _BOUNDED_DEQUE, _DEQUE_SUBCLASS),
    *(_TUPLE, _NAMED_TUPLE, _NESTED, _SET, _SET_SUBCLASS, _FROZEN_SET),
)
