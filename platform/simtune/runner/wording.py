"""Counts and durations, as a person says them."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}"


def duration(seconds: float) -> str:
    """In the largest unit that it holds twice. An estimate deserves only two digits."""
    units = {"day": 86400, "hour": 3600, "minute": 60}
    unit = next((name for name, length in units.items() if seconds >= 2 * length), "second")
    amount = seconds / units[unit] if unit in units else max(1, round(seconds))
    amount = float(f"{amount:.2g}")
    return f"{amount:g} {unit}{'s' * (amount != 1)}"
