"""A very small GR00T, trained from random weights, must beat holding still on a held-out episode of
NVIDIA's simulated GR-1.

The hand's commands lie far from its measured state, so holding still is easy to beat there. It must
therefore also beat the best constant command, which takes learning when to grasp."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from checks import finetune, run
from sources import shared

HELD_OUT = 4
HORIZON = 8
HAND = slice(29, 35)
GROUPS = {"right_arm": "RELATIVE", "right_hand": "ABSOLUTE"}  # the side that does the work


def write_model(folder: Path) -> None:
    """The demo's, with room for 13 joints."""
    shutil.copytree("demo/robot/model", folder)
    for path in Path("tests/fixtures/gr00t/tiny/model/eagle").iterdir():
        if path.name != "config.json":
            shutil.copyfile(path, folder / "eagle" / path.name)
    room = {"max_state_dim": 16, "max_action_dim": 16}
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | room))
    processor = json.loads((folder / "processor_config.json").read_text())
    processor["processor_kwargs"] |= room
    (folder / "processor_config.json").write_text(json.dumps(processor))


def write_modality_config(path: Path) -> None:
    actions = [{"rep": rep, "type": "NON_EEF", "format": "DEFAULT"} for rep in GROUPS.values()]
    steps = list(range(HORIZON))
    config = {
        "video": {"delta_indices": [0], "modality_keys": ["ego_view"]},
        "state": {"delta_indices": [0], "modality_keys": [*GROUPS]},
        "action": {"delta_indices": steps, "modality_keys": [*GROUPS], "action_configs": actions},
        "language": {"delta_indices": [0], "modality_keys": ["task"]},
    }
    path.write_text(json.dumps(config))


def best_constant_error(data: Path) -> float:
    table = pq.read_table(data / f"data/chunk-000/episode_{HELD_OUT:06}.parquet")
    commands = np.array(table["action"].to_pylist())[:, HAND]
    return float(abs(commands - np.median(commands, axis=0)).mean())


def check_pick_and_place(scratch: Path) -> str:
    data = shared("data/lerobot/robot_sim.PickNPlace")
    write_model(scratch / "model")
    write_modality_config(scratch / "modality_config.json")
    flags = {
        "dataset_path": data,
        "base_model_path": scratch / "model",
        "modality_config_path": scratch / "modality_config.json",
        "output_dir": scratch / "out",
        "held_out_episodes": HELD_OUT,
        "learning_rate": 1e-3,
        "global_batch_size": 16,
        "max_steps": 1500,
    }
    finetune("train", "--random_weights", *(f"--{key}={value}" for key, value in flags.items()))
    results = json.loads((scratch / "out/all_results.json").read_text())
    joints = [
        (joint["error"], joint["hold_still_error"]) for joint in results["eval_joints"].values()
    ]
    arm, hand, both = (
        np.mean(joints[:7], axis=0),
        np.mean(joints[7:], axis=0),
        np.mean(joints, axis=0),
    )
    constant = best_constant_error(data)
    summary = (
        f"{both[0]:.3f} beside {both[1]:.3f} for holding still; the arm {arm[0]:.3f} beside "
        f"{arm[1]:.3f}; the hand {hand[0]:.3f} beside {hand[1]:.3f}, "
        f"and {constant:.3f} for a constant"
    )
    assert both[0] < both[1] and hand[0] < constant, summary
    return summary


if __name__ == "__main__":
    sys.exit(run([("pick and place", check_pick_and_place)]))
