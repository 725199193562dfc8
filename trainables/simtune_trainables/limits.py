"""The largest values that simtune takes. Each is well above real use."""

MOST_CHARACTERS = 5_000
"""In a sentence that a model reads. Attention's memory grows with the square of its length."""
MOST_EXPLAINED_CHARACTERS = 1_000
"""In a sentence of a heat map, which costs a backward pass for each of its pieces."""
MOST_BEAM = 1_000
MOST_STEPS = 10_000
"""On the path of Integrated Gradients, and sampled by the attribution loss."""
MOST_UPDATES = 100_000_000
MOST_WAIT = 1_000_000
"""In source pieces. People write a huge k for a model that is to read everything."""


def too_long(characters: int, most: int = MOST_CHARACTERS) -> str | None:
    """What is wrong with a sentence of this length, if anything is."""
    if characters <= most:
        return None
    return (
        f"the sentence has {characters:,} characters, and the limit is {most:,}; split it into "
        "shorter ones"
    )
