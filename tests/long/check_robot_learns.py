"""A very small GR00T, trained from random weights, must beat holding still on held-out episodes of
NVIDIA's simulated GR-1."""

import json
import subprocess
import sys
from pathlib import Path

import checks
from sources import shared

# The arm that does the work. The hands' commands are far from their measured state and mostly
# constant, so with them any model would beat holding still.
GROUPS = ["right_arm"]
HORIZON = 16


def write_modality_config(path: Path) -> None:
    actions = [{"rep": "RELATIVE", "type": "NON_EEF", "format": "DEFAULT"}]
    steps = list(range(HORIZON))
    config = {
        "video": {"delta_indices": [0], "modality_keys": ["ego_view"]},
        "state": {"delta_indices": [-6, 0], "modality_keys": GROUPS},
        "action": {"delta_indices": steps, "modality_keys": GROUPS, "action_configs": actions},
        "language": {"delta_indices": [0], "modality_keys": ["task"]},
    }
    path.write_text(json.dumps(config))


def check_pick_and_place(scratch: Path) -> str:
    write_modality_config(scratch / "modality_config.json")
    flags = {
        "dataset_path": shared("data/lerobot/robot_sim.PickNPlace"),
        "base_model_path": "tests/fixtures/gr00t/tiny/model",
        "random_weights": "false",
        "modality_config_path": scratch / "modality_config.json",
        "output_dir": scratch / "out",
        "held_out_fraction": 0.2,
        # Four episodes are few enough to be learned by heart from their pictures.
        "tune_visual": "false",
        "tune_llm": "false",
        "weight_decay": 0.1,
        "global_batch_size": 16,
        "max_steps": 2000,
    }
    command = [checks.FINETUNE, "demo/robot/config.json"]
    command += [f"--{key}={value}" for key, value in flags.items()]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    results = json.loads((scratch / "out/all_results.json").read_text())
    error, still = results["eval_error"], results["eval_hold_still_error"]
    summary = f"an error of {error:.4f}, and {still:.4f} for holding still"
    assert error < still, summary
    return summary


if __name__ == "__main__":
    sys.exit(checks.run([("pick and place", check_pick_and_place)]))
