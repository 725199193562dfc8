"""Users' names as keys, judged by MLflow's own check."""

from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric

from simtune.tracking.keys import keyed, legal_key


@given(
    st.lists(
        st.text("a/._: =%हि\n")
        | st.text(st.characters(max_codepoint=0x2FF))
        | st.text("é/", min_size=120),
        unique=True,
    )
)
def test_mlflow_takes_every_key_and_no_two_become_one(names):
    keys = [legal_key(name) for name in names]
    assert len(set(keys)) == len(names)
    for key in keys:
        _validate_metric(key, 1.0, 0, 0)
    assert list(keyed((name, n) for n, name in enumerate(names * 2)).values()) == [
        *range(2 * len(names))
    ]


def test_a_key_that_mlflow_takes_stays_as_it_is():
    for key in ("bleu", "newstest 2015/al_pieces", "kd.losses.λ-1.weight", "a" * 250):
        assert legal_key(key) == key
