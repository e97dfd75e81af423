"""Who races, where, and the command that starts each."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OURS = "Ringlet"
SIZES = (8, 40, 200, 800, 3_000, 12_000, 48_000, 200_000, 800_000, 3_000_000, 12_000_000)


@dataclass(frozen=True)
class Setting:
    name: str
    hosts: int
    ranks_per_host: int
    testnet: tuple[str, ...] = ()
    collectives: tuple[str, ...] = ("allreduce",)
    sizes: tuple[int, ...] = SIZES

    @property
    def ranks(self) -> int:
        return self.hosts * self.ranks_per_host

    @property
    def crowded(self) -> bool:
        return self.ranks > 2


SETTINGS = (
    Setting(
        "host",
        hosts=1,
        ranks_per_host=2,
        collectives=("allreduce", "reduce_scatter", "all_gather", "all_to_all", "broadcast"),
        sizes=(*SIZES, 100_000_000),
    ),
    Setting("tcp", hosts=2, ranks_per_host=1, testnet=("--pin",)),
    Setting("crowded", hosts=1, ranks_per_host=8),
    Setting("hosts", hosts=4, ranks_per_host=2, testnet=("--rate", "1gbit")),
)


def intel_launch(setting: Setting, prefix: Path) -> list[str]:
    variables = {
        "I_MPI_ROOT": prefix,
        "FI_PROVIDER_PATH": prefix / "lib",
        "FI_PROVIDER": "tcp",
        "I_MPI_HYDRA_BOOTSTRAP": "rsh",
        "I_MPI_HYDRA_BOOTSTRAP_EXEC": "testnet-agent",
        "I_MPI_PIN": int(setting.name == "host"),
        **({"I_MPI_THREAD_YIELD": 2, "I_MPI_SPIN_COUNT": 1} if setting.crowded else {}),
    }
    hosts = ",".join(f"host{i}" for i in range(setting.hosts))
    return [
        *("env", *(f"{name}={value}" for name, value in variables.items())),
        *(str(prefix / "bin/mpiexec.hydra"), "-hosts", hosts, "-ppn", str(setting.ranks_per_host)),
    ]


@dataclass(frozen=True)
class Contender:
    name: str
    mpi: str  # "debian", "intel", or a name that scripts/conda-mpi takes.
    options: str = ""
    program: str = "mpi_bench"

    def enters(self, setting: Setting) -> bool:
        # MPICH never yields its core, so a crowded run would measure time slices.
        return not (self.mpi == "mpich" and setting.crowded)

    def command(self, setting: Setting, build: Path) -> list[str]:
        hosts = ",".join(f"host{i}:{setting.ranks_per_host}" for i in range(setting.hosts))
        programs = ROOT / ".cache" / self.mpi / "bin"
        if self.mpi == "mpich":
            launch = [str(programs / "mpiexec"), "-hosts", hosts]
        elif self.mpi == "intel":
            launch = intel_launch(setting, programs.parent)
        else:
            launch = ["mpirun" if self.mpi == "debian" else str(programs / "mpirun"), "-H", hosts]
            launch += ["--mca", "mpi_yield_when_idle", str(int(setting.crowded))]
        if setting.name == "host" and self.mpi != "intel":
            launch += ["-bind-to" if self.mpi == "mpich" else "--bind-to", "core"]
        if self.name.startswith(OURS):
            launch += ["-x", f"LD_PRELOAD={build / 'bindings/mpi/libringlet_mpi.so'}"]
        bench = build / ("perf" if self.mpi == "debian" else self.mpi) / self.program
        return [
            *(str(ROOT / "scripts/testnet"), "--hosts", str(setting.hosts), *setting.testnet, "--"),
            *(*launch, *self.options.split(), "-n", str(setting.ranks), str(bench)),
            *(",".join(setting.collectives), ",".join(map(str, setting.sizes))),
        ]


UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
CONTENDERS = (
    Contender(OURS, "debian"),
    Contender("Open MPI 4.1", "debian", "--mca pml ob1"),
    Contender("Open MPI 4.1, UCX", "debian", UCX),
    Contender("Open MPI 5", "openmpi"),
    Contender(
        "Open MPI 5, UCC", "openmpi", f"{UCX} --mca coll_ucc_enable 1 --mca coll_ucc_priority 100"
    ),
    Contender("MPICH 5", "mpich"),
    Contender("Intel MPI", "intel"),
)
