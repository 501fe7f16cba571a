"""The histogram's scale: exact below 64 ns, then 32 buckets to each doubling."""


def bucket_of(ns: int) -> int:
    shift = (ns >> 6).bit_length()
    return (shift << 5) + (ns >> shift)


def bucket_bounds(bucket: int) -> tuple[int, int]:
    """The shortest and the longest duration that fall in a bucket."""
    shift = max((bucket >> 5) - 1, 0)
    lowest = (bucket - (shift << 5)) << shift
    return lowest, lowest + (1 << shift) - 1
