import subprocess
import sys
import textwrap
from collections.abc import Mapping


def plain(batch):
    """The batch with lists for its arrays, to be compared."""
    if isinstance(batch, Mapping):
        return {name: plain(part) for name, part in batch.items()}
    if isinstance(batch, list | tuple):
        return [plain(part) for part in batch]
    return batch.tolist() if hasattr(batch, "tolist") else batch


def items(pipeline, **options):
    return [plain(item) for item in pipeline.loader(**options)]


def script(folder, code):
    path = folder / "script.py"
    path.write_text(textwrap.dedent(code))
    return path


def run(folder, code, *arguments, timeout=120):
    """Runs a program, and gives what it printed. It must succeed, and complain of nothing."""
    command = [sys.executable, "-W", "ignore", script(folder, code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def torchrun(ranks, path, *arguments):
    """The command that starts so many ranks on this machine."""
    launcher = ["-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    options = ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    return [sys.executable, *launcher, *options, str(path), *map(str, arguments)]
