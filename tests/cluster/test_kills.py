from rig import kills


def test_a_few_kills_change_no_number():
    tally = kills.main(kills=4, seed=2045, trials=2, seeds=2)
    assert tally.total() == 4
