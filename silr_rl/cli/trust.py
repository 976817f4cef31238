"""`silr trust`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.output import JsonFlag, print_json
from silr_rl.errors import InputError, brief, printable


def command(
    code: Annotated[str, typer.Argument(help="A Python file, a module's name, or a CityLearn schema.")],
    as_json: JsonFlag = False,
) -> None:
    """Mark code as your own, so that runs and data files may name it without --trust-code."""
    from silr_rl.runtime.imports import is_importable, place_of
    from silr_rl.runtime.trust import remember

    code = re.sub(r":\w+$", "", code.strip())  # consent covers the whole file, whichever class is named
    if (path := Path(code).expanduser()).is_file():
        place = str(path.resolve())
    elif not code.endswith(".py") and all(map(str.isidentifier, code.split("."))) and is_importable(code):
        place = place_of(code)
    else:
        raise InputError(f"{brief(code, 200)} is neither a file nor a module that can be imported")
    record = remember(place)
    if as_json:
        return print_json({"trusted": place, "record": str(record)})
    print(printable(f"Trusted {place}. To take that back, delete {record}"))
