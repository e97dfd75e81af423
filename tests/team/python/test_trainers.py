"""The language models, and the Hugging Face lines of docs/pytorch.md, on two slices."""

import re
import signal

import pytest

TORCHRUN = "-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"

HUGGING_FACE = """
import re, sys, zlib, pathlib, torch, ringlet.torch
from accelerate import Accelerator
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

config = GPT2Config(vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2)
rows = (torch.arange(64)[:, None] + torch.arange(8)) % 32
dataset = [{"input_ids": row, "labels": row} for row in rows]
batches = [{"input_ids": part, "labels": part} for part in rows[torch.randperm(64)].split(8)]
page = pathlib.Path("docs/pytorch.md").read_text().partition("## Hugging Face")[2]
examples = re.findall(r"^```python\\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
(start, plain), (*wrap, seed, train), by_hand = (x.splitlines() for x in examples[:3])
exec(start)
arguments = TrainingArguments(
    sys.argv[1], use_cpu=True, max_steps=8, learning_rate=0.01, report_to=[], disable_tqdm=True
)
for lines in [plain], [*wrap, seed, train] if sys.argv[2] == "Trainer" else [*wrap, *by_hand]:
    model = GPT2LMHeadModel(config)
    exec("\\n".join(lines))
    digest = zlib.crc32(torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy())
    print(f"model {digest}.", flush=True)
    torch.distributed.barrier()
    torch.manual_seed(0)  # The team's members start alike, as from one pretrained model.
assert optimizer.sync.rounds == 2, (optimizer.sync.rounds, team.size)
"""


@pytest.mark.parametrize("tool", ["Trainer", "accelerate"])
def test_hugging_face_slowly_trains_within_and_across_slices(members, tool, tmp_path):
    (program := tmp_path / "train.py").write_text(HUGGING_FACE)
    members.list(2)
    for host in 0, 1:
        members.start(host, *TORCHRUN, program, tmp_path / str(host), tool, HF_HUB_OFFLINE=1)
    (a0, a1, *first), (b0, b1, *second) = (
        re.findall(r"model (\d+)\.", "".join(members.finish(host))) for host in (0, 1)
    )
    assert a0 == a1 != b0 == b1  # Each slice on its own,
    assert first == second == [first[0]] * 2 and first[0] not in (a0, b0)  # and then as a team.


@pytest.mark.parametrize("command", [(*TORCHRUN, "examples/torch_gpt.py"), ["examples/jax_gpt.py"]])
def test_a_language_model_slowly_learns_and_outlives_all_slices(members, command, tmp_path):
    def start(rounds):
        for host in 0, 1:
            files = "--checkpoints", tmp_path / str(host), "--plot", tmp_path / f"{host}.png"
            members.start(host, *command, "--rounds", rounds, "--batch", 8, *files)

    members.list(2)
    start(20)
    members.until(lambda: all(members.latest.get(host, (0,))[0] >= 8 for host in (0, 1)))
    for host in 0, 1:
        members.signal(host, signal.SIGTERM)  # torchrun passes it on.
    for process in members.processes.values():
        process.wait(60)
    members.results.clear()  # The rounds since the checkpoint are had anew.
    start(20)
    for host in 0, 1:
        members.finish(host)
        assert (tmp_path / f"{host}.png").stat().st_size > 10000
    print(members.output[0])
    assert min(members.results) > 4 and float(members.results[20].split()[-1]) < 2.6
