"""From raw values to slots."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from nightrank.components.encoding import Encoder, SideEncoder
from nightrank.components.scoring.rows import Side
from nightrank.feature_store.frame import Frame, coded

KNOTS = st.lists(st.integers(-1000, 1000).map(lambda n: n / 8), min_size=1, max_size=16, unique=True).map(sorted)


@given(st.lists(KNOTS, min_size=1, max_size=35), st.lists(st.floats(width=32), min_size=1, max_size=8))
def test_a_number_is_shared_between_its_two_knots_by_nearness(features, drawn):
    values = np.array([*drawn, *features[0], features[0][0] + 0.03], np.float32)
    encoder = SideEncoder(knots={str(at): knots for at, knots in enumerate(features)}, vocabularies={})
    frame = Frame.of(len(values), dict.fromkeys(encoder.knots, values))
    expected, known = [np.ones((len(values), 1))], np.isfinite(values)
    for knots in features:
        shares = [np.interp(values, knots, unit) for unit in np.eye(len(knots))]
        expected.append(np.column_stack([~known, *np.where(known, shares, 0)]))
    sparse = encoder.encode(frame, 1, 1 + sum(encoder.sizes), bias=True).sparse
    np.testing.assert_allclose(sparse.toarray(), np.hstack(expected), atol=1e-5)
    assert sparse.data.all()


def test_a_continued_encoder_keeps_the_codes_that_trees_see():
    def frame(text):
        return Frame.of(len(text), {"letter": coded(pa.chunked_array([list(text)]))})

    earlier = Encoder.fit_flat(frame("aaabb"), 2)
    later = Encoder.fit_flat(frame("aaabbbbbccccccc"), 2).continuing(earlier)
    assert earlier.encode_side(Side.PAIR, frame("abc")).dense.ravel().tolist() == [1, 2, 0]
    assert later.encode_side(Side.PAIR, frame("abc")).dense.ravel().tolist() == [1, 2, 3]
