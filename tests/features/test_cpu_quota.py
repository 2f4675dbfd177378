import pytest

from features import parallel

V1 = "3:memory:/\n2:cpu,cpuacct:/docker/1f\n0::/"


@pytest.mark.parametrize(
    ("memberships", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "400000 100000"}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_the_tightest_quota_is_found(tmp_path, memberships, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert parallel.cpu_quota(tmp_path) == quota


def test_the_quota_limits_the_cores(monkeypatch):
    monkeypatch.setattr(parallel, "cpu_quota", lambda: 1)
    assert parallel.cores() == 1
