import pytest

from cluster.settings.config import read_config
from cluster.settings.model import Settings
from fuzzer.errors import InputError
from fuzzer.targets.emit.program import emit
from fuzzer.targets.target import find_mode
from tests.support.helpers import FAULTS, ROOT, json_lines, misfuse, with_x

EXAMPLE = ROOT / "examples" / "campaign.toml"


def test_the_example_gives_its_settings_and_its_mode():
    settings = Settings.checked(seed=0, **read_config(EXAMPLE))
    assert (settings.seconds, settings.options.max_ops, settings.limits.shrink_seconds) == (8 * 3600, 12, 90)
    torch = settings.wanted[0].framework
    mode = find_mode(torch, "scalar_loops")
    assert "options={'cpp.simdlen': 1}" in emit(with_x("output(-x)"), torch, mode, "cpu").source
    assert mode.environment == {"ATEN_CPU_CAPABILITY": "default"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, tmp_path):
    (tmp_path / "saved.toml").write_text(EXAMPLE.read_text(), encoding, newline="\r\n")
    assert read_config(tmp_path / "saved.toml") == read_config(EXAMPLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('taregts = ["torch"]', "unknown key 'taregts'; did you mean 'targets'"),
        ("[limits]\nmax_op = 3", "unknown key 'limits.max_op'; did you mean 'max_ops'"),
        ('ops = ["sum"]', "unknown key 'ops'; write 'focus'"),
        ('gate = "new"', "unknown key 'gate'"),
        ("[limits]\nshrink_time = 0", "c.toml: limits.shrink_time: input should be greater"),
        ("workers = 0", "c.toml: workers: input should be greater"),
        ('time = "all night"', "c.toml: time takes a duration"),
        ("time = 8h", r"not TOML: .*line 1"),
        ('[modes.m]\nframework = "torch"', "modes.m.base: field required"),
        ('[modes.m]\nframework = "torch"\nbase = "inducter"', "did you mean 'inductor'"),
        ('[modes.m]\nframework = "torch"\nbase = "eager"\noptions.a = 1', "takes no options"),
    ],
)
def test_a_mistake_is_named(text, message, tmp_path):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Settings.checked(seed=0, **read_config(tmp_path / "c.toml"))


def test_a_finding_in_a_mode_of_ones_own_needs_the_file_that_defines_it(tmp_path):
    mode = '[modes.mine]\nframework = "canary"\nbase = "error"\nenvironment.NOTE = \'"a"\''
    (tmp_path / "c.toml").write_text(mode)
    (tmp_path / "a.graph").write_text('x = input((3,), "float32", seed=1)\n' + FAULTS["error"][1])
    [found] = json_lines(
        misfuse(
            *["minimize", "a.graph", "-t", "canary:mine", "--config", "c.toml", "--corpus", "c", "--json"], cwd=tmp_path
        )
    )
    for command in ("replay", "export"):
        refused = misfuse(command, found["id"], "--corpus", "c", cwd=tmp_path)
        assert (refused.returncode, "give the --config" in refused.stderr) == (2, True)
    flags = ["--corpus", "c", "--config", "c.toml", "--include", "variables"]
    exported = misfuse("export", found["id"], *flags, cwd=tmp_path)
    assert """os.environ.update({'NOTE': '"a"'})""" in exported.stdout


@pytest.mark.parametrize(
    ("asked", "shares"),
    [
        ({"seconds": 60}, [0.5, 0]),
        ({"graphs": 10}, [0, 0]),
        ({"graphs": 10, "catalogue": "all"}, [0.5, 0]),
        ({"seconds": 60, "catalogue": "portable"}, [0, 0]),
        ({"seconds": 60, "focus": ["flip"]}, [0, 0]),
        ({"graphs": 10, "focus": ["flip", "aten.addmm"]}, [0.5, 0]),
    ],
)
def test_the_share_of_native_calls(asked, shares):
    settings = Settings.checked(seed=1, targets=["torch", "jax"], **asked)
    assert [settings.native_share(target.framework) for target in settings.wanted] == shares


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"catalogue": "native"}, "jax has no native calls"),
        ({"focus": ["aten.addmm"]}, "jax has none of the calls aten.addmm"),
        ({"focus": ["aten.addmm"], "catalogue": "portable"}, "is no portable op"),
        ({"focus": ["torch.load"]}, "not among the tensor ops"),
    ],
)
def test_a_catalogue_or_a_focus_that_cannot_run_is_refused(asked, message):
    with pytest.raises(InputError, match=message):
        Settings.checked(seed=1, targets=["torch", "jax"], **asked)
