"""A very small GR00T, trained from random weights, must beat holding still on held-out episodes of
NVIDIA's simulated GR-1."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import checks
from sources import shared

GROUPS = ["left_arm", "right_arm", "left_hand", "right_hand"]
HORIZON, WIDTH = 16, 32


def write_model(folder: Path) -> None:
    """The demo's, with room for this robot's joints and chunk."""
    shutil.copytree("tests/fixtures/gr00t/tiny/model/eagle", folder / "eagle")
    shutil.copytree("demo/robot/model", folder, dirs_exist_ok=True)
    widths = {"max_state_dim": WIDTH, "max_action_dim": WIDTH}
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | widths | {"action_horizon": HORIZON}))
    processor = json.loads((folder / "processor_config.json").read_text())
    processor["processor_kwargs"] |= widths | {"max_action_horizon": HORIZON}
    (folder / "processor_config.json").write_text(json.dumps(processor))


def write_modality_config(path: Path) -> None:
    actions = [
        {"rep": "RELATIVE" if "arm" in key else "ABSOLUTE", "type": "NON_EEF", "format": "DEFAULT"}
        for key in GROUPS
    ]
    steps = list(range(HORIZON))
    config = {
        "video": {"delta_indices": [0], "modality_keys": ["ego_view"]},
        "state": {"delta_indices": [0], "modality_keys": GROUPS},
        "action": {"delta_indices": steps, "modality_keys": GROUPS, "action_configs": actions},
        "language": {"delta_indices": [0], "modality_keys": ["task"]},
    }
    path.write_text(json.dumps(config))


def check_pick_and_place(scratch: Path) -> str:
    write_model(scratch / "model")
    write_modality_config(scratch / "modality_config.json")
    flags = {
        "dataset_path": shared("data/lerobot/robot_sim.PickNPlace"),
        "base_model_path": scratch / "model",
        "modality_config_path": scratch / "modality_config.json",
        "output_dir": scratch / "out",
        "held_out_fraction": 0.2,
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
