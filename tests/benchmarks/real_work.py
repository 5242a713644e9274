"""Prints what profiling costs on real programs, beside other profilers.

Usage: real_work.py PACKAGE_TAR PACKAGE_LOCK [WORKLOAD]...

Each round runs a workload plainly and then under each tool. A figure is the median of the rounds'
ratios to the plain run, with the lowest and the highest. CPU time is that of every process, with the
tool's own and its saving. Peak memory is that of the largest process, and never less than this
script's own. ROUNDS sets the number of rounds, and SCALE multiplies the size of the workloads that
have one.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

ROUNDS = int(os.environ.get("ROUNDS", "5"))
SCALE = int(os.environ.get("SCALE", "1"))
PROGRAMS = Path(__file__).resolve().parent / "workloads"

SAMPLERS = {
    "vmp": "vmp record -o p.pb.gz -- {}",
    "perf": "perf record -q -N -g -F 1000 -e cpu-clock:u -o perf.data -- {}",
    "samply": "samply record --save-only -o samply.json.gz -- {}",
}
HEAP_PROFILERS = {
    "vmp --alloc 1": "PYTHONMALLOC=malloc vmp record --alloc 1 --clock none -o p.pb.gz -- {}",
    "heaptrack": "PYTHONMALLOC=malloc heaptrack -o heap {}",
}


@dataclass
class Workload:
    command: str
    prepare: str = "true"
    tools: dict[str, str] = field(default_factory=lambda: SAMPLERS)
    own_profiler: str = ""  # The whole command, under the runtime's own profiler.


def workloads(modules: Path) -> dict[str, Workload]:
    tsc = f"{modules}/typescript/lib/tsc.js --noEmit --allowJs --target es2022 project/rules/*.js"
    javac = "-nowarn -d out --patch-module java.xml=java.xml @files"
    apache = "java.xml/com/sun/org/apache"
    jdk = '"$(dirname "$(realpath "$(command -v conda-java25)")")"'
    tokenize = f"{PROGRAMS}/tokenize_library.py"
    only_ours = {"vmp": SAMPLERS["vmp"]}
    return {
        "typescript": Workload(
            f"node {tsc}",
            f"cp -r {modules}/eslint/lib project",
            own_profiler=f"node --cpu-prof {tsc}",
        ),
        "javac": Workload(
            f"javac {javac}",
            f"unzip -q {jdk}/../lib/src.zip '{apache}/bcel/*'; find java.xml -name '*.java' >files",
            own_profiler=f"javac -J-XX:StartFlightRecording=settings=profile,filename=a.jfr {javac}",
        ),
        "python": Workload(
            f"python3 {tokenize} {60 * SCALE}",
            own_profiler=f"python3 -m cProfile -o python.prof {tokenize} {60 * SCALE}",
        ),
        "make": Workload(
            "make -sBj2",
            f"""for i in $(seq {30 * SCALE}); do cp {PROGRAMS}/unit.c unit$i.c; done
            printf 'CFLAGS = -O2\\nall: $(patsubst %%.c,%%.o,$(wildcard *.c))\\n' >Makefile""",
        ),
        "server": Workload(f"python3 {PROGRAMS}/threaded_server.py {3000 * SCALE}"),
        "short_processes": Workload(f"sh -c 'for i in $(seq {200 * SCALE}); do /bin/true; done'"),
        "wasm_modules": Workload(f"node {PROGRAMS}/wasm_modules.cjs {4000 * SCALE}", tools=only_ours),
        "dead_functions": Workload(
            f"node --no-compilation-cache --expose-gc {PROGRAMS}/dead_functions.cjs {600_000 * SCALE}",
            tools=only_ours,
        ),
        "python_allocations": Workload(f"python3 {tokenize} {10 * SCALE}", tools=HEAP_PROFILERS),
        "perl_allocations": Workload(
            f"perl -e '$table{{$_}} = [$_] for 1 .. {300_000 * SCALE}'", tools=HEAP_PROFILERS
        ),
    }


def measure(command: str) -> tuple[float, float, float] | str:
    """Returns CPU seconds, wall seconds and peak MiB, or else why the command failed."""
    with open("log", "w+", errors="replace") as log:
        began = time.monotonic()
        child = subprocess.Popen(command, shell=True, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        elapsed = time.monotonic() - began
        log.seek(0)
        if status != 0:
            return log.read().strip().partition("\n")[0][:100]
    return usage.ru_utime + usage.ru_stime, elapsed, usage.ru_maxrss / 1024


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def compare(name: str, workload: Workload) -> None:
    subprocess.run(workload.prepare, shell=True, check=True)
    commands = {"plain": workload.command}
    commands |= {tool: form.format(workload.command) for tool, form in workload.tools.items()}
    if workload.own_profiler:
        commands["its own"] = workload.own_profiler
    runs = {tool: [] for tool in commands}
    for _ in range(ROUNDS):
        for tool, command in list(commands.items()):
            result = measure(command)
            if not isinstance(result, str):
                runs[tool].append(result)
            elif tool == "plain" or tool.startswith("vmp"):
                sys.exit(f"{command} failed: {result}")
            else:
                print(f"| {name} | {tool} | It did not run: {result} | | |")
                del commands[tool], runs[tool]

    plain = runs.pop("plain")
    cpu, wall, memory = (statistics.median(column) for column in zip(*plain))
    print(f"| {name} | None | {cpu:.2f} s | {wall:.2f} s | {memory:.0f} MiB |")
    for tool, results in runs.items():
        cells = [spread([run[i] / base[i] for run, base in zip(results, plain)]) for i in range(3)]
        print(f"| | {tool} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    package, lock = (Path(path).resolve() for path in sys.argv[1:3])
    known = workloads(lock.parent / "node_modules")
    with tempfile.TemporaryDirectory() as root:
        shutil.unpack_archive(package, root)
        os.environ["PATH"] = f"{next(Path(root).glob('*/bin'))}:{os.environ['PATH']}"
        print("| Work | Profiler | CPU time | Wall time | Peak memory |\n|---|---|---|---|---|")
        for name in sys.argv[3:] or known:
            os.chdir(tempfile.mkdtemp(dir=root))
            compare(name, known[name])


main()
