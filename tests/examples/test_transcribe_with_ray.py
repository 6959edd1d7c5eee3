import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from media import warble, write_audio
from tiny_models import save_tiny_model

import synthformer

RECIPE = Path(__file__).parents[2] / "examples" / "transcribe_with_ray.py"

# A head that takes no work and two workers, which last until standard input closes.
CLUSTER = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
try:
    for cpus in (0, 1, 1):
        cluster.add_node(num_cpus=cpus, include_dashboard=False)
    print(cluster.address, flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
"""

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")


@pytest.fixture
def environment(tmp_path):
    """Keeps Ray on loopback."""
    # Without this file, a head asks the clouds' metadata addresses where it is running.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # Not under tmp_path: the paths of Ray's sockets must be short.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield os.environ | {
            "HOME": str(tmp_path),
            "RAY_TMPDIR": folder,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "none",  # or Ray reports once that reports are off
            "RAY_DEDUP_LOGS": "0",
        }


@pytest.fixture
def address(environment):
    command, pipe = [sys.executable, "-c", CLUSTER], subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as cluster:
        yield cluster.stdout.readline().strip()


def test_two_workers_load_the_model_once_each_and_pass_over_bad_files(
    tmp_path, environment, address
):
    assert address.startswith("127.0.0.1:")
    # A causal model runs in float32, so that the workers have no kernels to compile.
    model = save_tiny_model(tmp_path / "model", causal=True)
    rows = [{"audio_filepath": f"{n}.wav", "text": "kept", "id": n} for n in range(12)]
    for row, samples in zip(rows, warble(36).reshape(12, -1), strict=True):
        write_audio(tmp_path / row["audio_filepath"], samples)
    rows[3] |= {"offset": 1, "duration": 1.5}
    (tmp_path / "5.wav").write_text("not audio")
    (tmp_path / "8.wav").unlink()
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))

    arguments = ["data.jsonl", "out.jsonl", "--model=model", "--workers=2", f"--address={address}"]
    job = subprocess.run(
        [sys.executable, RECIPE, *arguments],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )

    assert job.returncode == 0, job.stderr
    assert "2 of 12 rows failed." in job.stderr
    nodes = re.findall(r"Loaded .* on node (\w+)", job.stdout)
    assert len(nodes) == len(set(nodes)) == 2
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    records = {record.get("id"): record for record in map(json.loads, lines)}
    assert len(lines) == len(records) == 12
    assert "line 9: 8.wav does not exist" in records.pop(None)["error"]
    assert "5.wav is not audio" in records.pop(5)["error"]
    recognizer = synthformer.load(model)
    for number, record in records.items():
        row = rows[number]
        path = tmp_path / row["audio_filepath"]
        clip = synthformer.Clip(path, row.get("offset", 0), row.get("duration"))
        assert record["pred_text"] == recognizer.transcribe(clip).text != ""
        assert record.items() >= row.items()
