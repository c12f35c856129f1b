"""Tells Ray this host's address, in every Python process on a host of `tests/support/hosts.py`.

Even with --node-ip-address, several of Ray's processes work their address out by connecting a UDP socket to a public
DNS server. Ray has no setting against that, so the function that does it is replaced as its module is imported.
"""

import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

MODULE = "ray._common.network_utils"


class Loader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        assert hasattr(module, "node_ip_address_from_perspective"), "this Ray finds its address in another way"
        module.node_ip_address_from_perspective = lambda address=None: os.environ["MISFUSE_TEST_HOST_ADDRESS"]


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != MODULE:
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder)
