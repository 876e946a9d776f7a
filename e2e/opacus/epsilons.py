"""Writes epsilons.json: histories of (noise, sampling rate, steps), a delta, and Opacus's epsilon."""

import json
from itertools import product
from pathlib import Path

from opacus.accountants import PRVAccountant

History = list[tuple[float, float, int]]


def epsilon(history: History, delta: float) -> float:
    accountant = PRVAccountant()
    accountant.history = history
    # Opacus adds its allowed error, 0.01 by default, which is itself over 1% of an epsilon under 1.
    rough = accountant.get_epsilon(delta)
    return rough if rough >= 1 else accountant.get_epsilon(delta, eps_error=rough / 100)


def main() -> None:
    grid = product([0.8, 1.5, 4.0, 12.0], [0.005, 0.02, 0.1], [100, 1000, 5000])
    histories = [[settings] for settings in grid]
    histories += [[(10.0, 1.0, 1), (noise, 0.125, 400)] for noise in (2.0, 10.0)]
    cases = [(history, delta, epsilon(history, delta)) for history in histories for delta in (1e-5, 1e-7)]
    Path(__file__).with_name("epsilons.json").write_text(json.dumps(cases) + "\n")


if __name__ == "__main__":
    main()
