"""The few lines of YAML that name a network, and add devices, limits and a time series to it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from silr_rl.errors import InputError, brief, located, unknown
from silr_rl.store.reading import fold_keys, read_document

BUILT_IN = {name: Path(__file__).parents[1] / "data" / f"{name}.yaml" for name in ("cigre", "ieee33")}
# The keys that each kind of device reads.
_KEYS = {
    "solar": ("p_mw", "q_mvar"),
    "wind": ("p_mw", "q_mvar"),
    "generator": ("p_mw", "q_mvar", "step_mw"),
    "battery": ("p_mw", "q_mvar", "step_mw", "mwh", "efficiency"),
    "shed": ("share", "step_mw"),
    "tap": ("steps", "step_percent"),
    "capacitor": ("steps", "q_mvar"),
    "switch": (),
}
CONTROLS = ("tap", "capacitor", "switch")


def _in_order(edges: tuple[float, float]) -> tuple[float, float]:
    if not 0 <= edges[0] <= edges[1]:
        raise ValueError("expected [low, high], from 0 up")
    return edges


def _in_per_unit(edges: tuple[float, float]) -> tuple[float, float]:
    if not 0 <= edges[0] < edges[1] <= 2:
        raise ValueError("expected [low, high] in p.u., as in [0.95, 1.05]")
    return edges


Range = Annotated[tuple[float, float], AfterValidator(_in_order)]
Positive = Annotated[float, Field(gt=0)]
Price = Annotated[float, Field(ge=0)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise InputError(f"expected lines of `key: value`, found {brief(given)}")
        for key in sorted((given := fold_keys(given)).keys() - cls.model_fields.keys()):
            raise unknown("key", key, cls.model_fields)
        return given


class DeviceEntry(_Section):
    """With a `bus` it adds a device. Without one it marks the elements whose names match `name`."""

    kind: Literal["solar", "wind", "generator", "battery", "shed", "tap", "capacitor", "switch"]
    name: str | None = None
    group: str | None = None
    bus: str | None = None
    p_mw: Positive | None = None
    q_mvar: Annotated[float, Field(ge=0)] | None = None
    mwh: Positive | None = None
    efficiency: Annotated[float, Field(gt=0, le=1)] | None = None
    share: Annotated[float, Field(gt=0, le=1)] | None = None
    step_mw: Positive | None = None
    steps: Annotated[int, Field(ge=1, le=50)] | None = None
    step_percent: Annotated[float, Field(gt=0, le=10)] | None = None

    @field_validator("kind", mode="before")
    @classmethod
    def _fold_case(cls, kind: Any) -> str:
        return str(kind).strip().lower()

    @field_validator("group", mode="before")
    @classmethod
    def _is_a_name(cls, group: Any) -> Any:
        if group is not None and not (isinstance(group, str) and group.isprintable() and re.search("[a-zA-Z]", group)):
            raise InputError(f"group: expected a name for its lever, as in `group: town`, found {brief(group)}")
        return group

    @model_validator(mode="after")
    def _fits_its_kind(self) -> "DeviceEntry":
        read = _KEYS[self.kind]
        general = {"tap": ("group",), "switch": ()}.get(self.kind, ("group", "bus"))
        for key in sorted(self.model_fields_set - {"kind", "name", *general, *read}):
            raise InputError(f"{key} has no effect on a device of the kind {self.kind}")
        if self.name is None and self.bus is None:
            adding = "a `bus` to add a device at, or " * ("bus" in general)
            raise InputError(f"needs {adding}the `name` of an element to mark")
        if self.kind == "tap" and (self.steps is None) != (self.step_percent is None):
            raise InputError("steps and step_percent go together")
        if self.kind == "tap" and (self.steps or 0) * (self.step_percent or 0) > 50:
            raise InputError("steps times step_percent may be 50% at most")
        if self.kind == "capacitor" and (not self.q_mvar if self.bus else self.q_mvar is not None):
            raise InputError("a new capacitor needs `bus` and q_mvar, and one that is marked by `name` takes neither")
        for key in (key for key in ("p_mw", "mwh") if self.bus and key in read and getattr(self, key) is None):
            raise InputError(f"a new device of the kind {self.kind} needs {key}")
        return self


class Scenarios(_Section):
    """What mining draws from. `outages` is the share of scenarios with one, among the branches in `outage_of`."""

    load_scale: Range | None = None
    generation_scale: Range | None = None
    load_factors: dict[str, Range] = {}
    outages: Annotated[float, Field(ge=0, le=1)] = 0.0
    outage_of: list[str] | None = None

    @model_validator(mode="after")
    def _has_outages(self) -> "Scenarios":
        if self.outage_of is not None and not self.outages:
            raise InputError("outage_of has no effect while outages is 0")
        return self


class Prices(_Section):
    """The first three are for a MWh, and the others for one step or one operation."""

    curtailment: Price = 1.0
    shedding: Price = 10.0
    losses: Price = 1.0
    tap: Price = 0.01
    capacitor: Price = 0.01
    switch: Price = 0.02


class Description(_Section):
    network: str
    devices: list[DeviceEntry] = Field(default=[], max_length=10_000)
    voltage_band: Annotated[tuple[float, float], AfterValidator(_in_per_unit)] | None = None
    enforce_q_lims: bool | None = None
    radial: bool = False
    ratings_ka: dict[str, Positive] = {}
    series: str | None = None
    step_minutes: Positive | None = None
    scenarios: Scenarios = Scenarios()
    prices: Prices = Prices()
    orders: Any = None  # they are read with a state


def checked_description(keys: Mapping[str, Any]) -> Description:
    try:
        return Description.model_validate(keys)
    except ValidationError as error:
        problem = error.errors()[0]
        place = [f"item {key + 1}" if isinstance(key, int) else key for key in problem["loc"]]
        raise InputError(": ".join([*place, problem["msg"].removeprefix("Value error, ")])) from error


def read_description(source: str) -> tuple[Description, list[Path]]:
    """With its paths made absolute, and the user's files that it stands for. A bare network gets the defaults."""
    path, is_users = BUILT_IN.get(source.lower(), Path(source).expanduser()), source.lower() not in BUILT_IN
    if path.suffix.lower() not in (".yaml", ".yml"):
        return Description(network=source), [path] if path.suffix else []
    document = read_document(path)
    with located(path):
        given = checked_description(document)
    named = {key: name for key in ("network", "series") if Path(name := getattr(given, key) or "").suffix}
    files = {key: path.parent / Path(name).expanduser() for key, name in named.items()}
    absolute = given.model_copy(update={key: str(file) for key, file in files.items()})
    return absolute, [path] * is_users + [*files.values()]
