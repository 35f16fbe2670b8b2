import hashlib
import struct

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.spec import weights
from tests.support.populations import LINEAR


def digest(values):
    return weights.name(weights.as_matrix(values)).digest


def test_a_digest_is_pinned_to_the_shape_and_the_float32_bytes(fleet):
    pinned = "ba488d61a1e5692ba8933572ff906aaca57604a96430f515df7db0df4b5ecd6c"
    content = b"float32 2 2\n" + struct.pack("<4f", 1, 2, 3, 0.1)
    assert hashlib.sha256(content).hexdigest() == pinned
    assert fleet.evaluate("test/SeedEcho-v0", LINEAR, [[1, 2], [3, 0.1]]).weights_digest == pinned


def test_a_digest_changes_with_the_shape_the_order_and_the_last_bit():
    matrix = np.float32([[1, 2], [3, 4]])
    variants = [matrix, matrix.ravel(), matrix.T, matrix[::-1], np.nextafter(matrix, 9)]
    assert len(set(map(digest, variants))) == 5


def test_a_matrix_in_pieces_has_the_same_digest():
    values, hasher = np.arange(12, dtype=np.float32), weights.WeightsHasher(3, 4)
    for piece in np.split(values, [0, 5, 6]):
        hasher.add(piece)
    assert hasher.finish().digest == digest(values.reshape(3, 4))


def test_a_bad_value_in_a_later_piece_is_placed_in_the_whole():
    hasher = weights.WeightsHasher(3, 4)
    hasher.add(np.zeros(7, np.float32))
    with pytest.raises(ef.InvalidJobError, match="row 2, column 1"):
        hasher.add(np.float32([0, 0, np.nan]))


def test_too_few_or_too_many_values_are_refused():
    with pytest.raises(ef.InvalidJobError, match=r"shape \(3, 4\), got 0"):
        weights.WeightsHasher(3, 4).finish()
    with pytest.raises(ef.InvalidJobError, match=r"shape \(3, 4\), got 13"):
        weights.WeightsHasher(3, 4).add(np.zeros(13, np.float32))
