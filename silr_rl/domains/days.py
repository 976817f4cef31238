"""Splitting a time series by day, since the hours of one day are too alike to be held out from each other."""

from silr_rl.errors import InputError

# Ten days, not seven, so that every split sees every weekday and every season.
_CYCLE = ("train", "test", "dev", "train", "train", "train", "test", "train", "train", "train")


def split_of(period: int) -> str:
    return _CYCLE[period % len(_CYCLE)]


def days_of(split: str, count: int) -> list[int]:
    if not (days := [day for day in range(count) if split_of(day) == split]):
        raise InputError(f"the dataset is too short for a {split} split: three splits by day need three days")
    return days
