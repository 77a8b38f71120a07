"""The pictures on which Tallow's ResNet-18 is held against PyTorch's."""

import numpy as np
from numpy.typing import NDArray


def picture(channels: int, side: int) -> NDArray[np.float32]:
    """Rings of some width in each channel, as a batch of one with values from 0 to 255."""
    channel, row, column = np.indices((channels, side, side))
    distance = np.hypot(row - side * 0.4, column - side * 0.55) / side
    return np.array([np.round(127.5 + 127.5 * np.sin(distance * (25 + 9 * channel)))], np.float32)
