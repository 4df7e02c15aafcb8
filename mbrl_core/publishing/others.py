"""Results that are not ours, quoted for comparison."""

import pandas as pd

# Thousands of real steps, then the mean and the population deviation of the runs, read from the
# curves at github.com/4kubo/erl_lib. MBPO: five runs by Janner et al. (2019) on the v2 tasks, which
# match those authors' own plots by eye. DHMBPO: eight runs by Kubo et al. (2025) on the v4 tasks.
_AUTHORS = {
    ("MBPO", "Hopper"): [
        (10, 328, 167), (20, 529, 221), (30, 697, 174), (40, 897, 344), (50, 1700, 799),
        (60, 2630, 900), (70, 3079, 529), (80, 3101, 565), (90, 3199, 527), (100, 3315, 334),
        (110, 3326, 389), (120, 3351, 310), (125, 3280, 455),
    ],
    ("MBPO", "Walker2d"): [
        (10, 214, 97), (20, 418, 158), (30, 480, 183), (40, 600, 378), (50, 836, 476),
        (60, 1527, 842), (80, 2275, 1290), (100, 3476, 1048), (125, 3519, 1386),
        (150, 4070, 676), (200, 4107, 832), (250, 4492, 659), (300, 4864, 488),
    ],
    ("DHMBPO", "Hopper"): [
        (10, 595, 325), (20, 2101, 1031), (30, 3171, 374), (40, 3408, 154), (50, 3470, 141),
        (60, 3243, 564), (70, 3377, 400), (80, 3560, 153), (90, 3555, 113), (100, 3399, 492),
    ],
    ("DHMBPO", "Walker2d"): [
        (10, 374, 276), (20, 1486, 770), (30, 1904, 1360), (40, 3343, 1748), (50, 4264, 1335),
        (60, 5301, 1319), (80, 5406, 1787), (100, 6457, 1027),
    ],
}  # fmt: skip


def authors_curve(method: str, task: str) -> pd.DataFrame:
    """The ``mean`` and ``deviation`` of a published return by step. Empty for other tasks."""
    points = _AUTHORS.get((method, task.rpartition("-v")[0]), [])
    frame = pd.DataFrame(points, columns=["step", "mean", "deviation"], dtype=float)
    return frame.set_index(1000 * frame.pop("step").astype(int))
