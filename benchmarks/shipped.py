"""Logs in a shipper's JSON, and logs that are newest first."""

import filecmp
import shlex
import subprocess
from statistics import median

import orjson

from benchmarks.timing import count_lines, fresh, logmine, timed
from benchmarks.workloads import workload


def as_filebeat(log):
    """Marathon's own file as Filebeat ships it, made from a workload's syslog."""
    path, offset, time = log.with_suffix(".filebeat"), 0, None
    about = {"input": {"type": "filestream"}, "host": {"name": "master1"}, "ecs": {"version": "8.0.0"}}
    about["agent"] = {"type": "filebeat", "version": "8.13.0"}
    if not path.exists():
        with log.open() as lines, path.with_suffix(".tmp").open("wb") as file:
            for line in lines:
                text = line.partition("]: ")[2].removesuffix("\n").replace("#033", "\x1b")
                if text.startswith("[20"):
                    time = f"{text[1:11]}T{text[12:20]}.{text[21:24]}Z"
                where = {"offset": offset, "file": {"path": "/var/log/marathon/marathon.log"}}
                file.write(orjson.dumps({"@timestamp": time, "log": where, "message": text, **about}) + b"\n")
                offset += len(text) + 1
        path.with_suffix(".tmp").rename(path)
    return path


def filebeat(directory, repeats):
    for name, megabytes in (("0.8", 10), ("1.1", 30), ("1.6", 20), ("1.9", 30)):
        log, outputs = as_filebeat(workload(directory, name, megabytes)), (directory / "ours", directory / "theirs")
        through_jq = f"jq -r .message | {shlex.join([*logmine(), '-o', str(outputs[1])])}"
        ratios = []
        for _ in range(repeats):
            ours = timed([*logmine(), "-o", fresh(outputs[0])], log)
            fresh(outputs[1])
            ratios.append(ours.cpu_seconds / timed(["sh", "-c", through_jq], log).cpu_seconds)
        assert count_lines(outputs[0]) == count_lines(outputs[1]) > 0
        size = log.stat().st_size / 1e6
        print(f"{name}, {size:.0f} MB of Filebeat: {median(ratios):.2f}× the processor time of jq and logmine")


def newest_first(directory, repeats):
    for log in (as_filebeat(workload(directory, "1.1", 650)), workload(directory, "0.8", 1000)):
        turned = directory / "newest-first"
        with turned.open("wb") as file:
            subprocess.run(["tac", log], stdout=file, check=True)
        outputs = directory / "ours", directory / "theirs"
        runs = [timed([*logmine(), "-o", fresh(out)], each) for out, each in zip(outputs, (turned, log), strict=True)]
        assert filecmp.cmp(*outputs, shallow=False), "the outputs differ"
        size, ratio = turned.stat().st_size / 1e6, runs[0].seconds / runs[1].seconds
        print(f"{log.name}, {size:.0f} MB newest first: peak {runs[0].peak_mib:.0f} MiB, {ratio:.1f}× as long")
        for path in (turned, *outputs):
            path.unlink()
