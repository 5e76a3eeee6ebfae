"""The settings of a training run, as its TOML file gives them."""

import re
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, field

from ekgmorph.errors import InputError
from ekgmorph.model.manifest import NAME_PATTERN, Kind
from ekgmorph.spec import BeatSpec

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Share = Annotated[float, Meta(gt=0, lt=0.5)]
Parsed = TypeVar("Parsed")
Architecture = Literal["conv", "mlp"]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class DataConfig(_Section, frozen=True):
    labels: str | None = None
    recordings: str = "."
    recording_column: str = "recording"
    patient_column: str = "patient"
    split_column: str | None = None
    calibration_share: Share = 0.1
    validation_share: Share = 0.05
    every_beat: bool = False
    # For files that don't state them.
    rate_hz: Positive | None = None
    unit: str | None = None
    leads: tuple[str, ...] | None = None


class OutcomeConfig(_Section, frozen=True):
    kind: Kind
    column: str | None = None
    unit: str = ""
    weight: Positive = 1.0
    auxiliary: bool = False
    trees_share: Annotated[float, Meta(ge=0, le=1)] = 0.0


class PredictorConfig(_Section, frozen=True):
    architecture: Architecture = "conv"
    judge: bool = True
    teachers: tuple[Architecture, ...] = ()
    conv_channels: Annotated[int, Meta(ge=8)] = 48
    mlp_hidden: Annotated[tuple[Count, ...], Meta(min_length=1)] = (256, 128)
    augment: bool = True
    epochs: Count | None = None  # it depends on the architecture
    batch_size: Annotated[int, Meta(ge=2)] = 128
    learning_rate: Positive = 4e-3
    weight_decay: NonNegative = 0.15


class VaeConfig(_Section, frozen=True):
    latents: Count = 96
    hidden: tuple[Count, ...] = (256,)
    beta: NonNegative | Literal["auto"] = 1000.0
    least_r2: Annotated[float, Meta(gt=0, lt=1)] = 0.98
    fine_tune: bool = False
    likelihood: Literal["gaussian", "bernoulli"] = "gaussian"
    noise_sd: Positive = 0.015
    epochs: Count = 30
    batch_size: Annotated[int, Meta(ge=2)] = 128
    learning_rate: Positive = 1e-3
    weight_decay: NonNegative = 0.0


class FitConfig(_Section, frozen=True, kw_only=True):
    """What is needed to fit a model to arrays, wherever they came from."""

    outcomes: dict[str, OutcomeConfig] = field(default_factory=dict)
    name: str = "model"
    seed: Annotated[int, Meta(ge=0)] = 0
    device: str = "auto"
    predictor: PredictorConfig = field(default_factory=PredictorConfig)
    vae: VaeConfig = field(default_factory=VaeConfig)

    def __post_init__(self) -> None:
        for name in (self.name, *self.outcomes):
            if not re.fullmatch(NAME_PATTERN, name):
                raise InputError(
                    f"the name {name!r} must be up to 64 letters, digits, dots, dashes and "
                    "underscores; an outcome's `column` may be spelled any way"
                )
        for name, outcome in self.outcomes.items():
            if outcome.trees_share and (outcome.kind != "binary" or not self.predictor.teachers):
                raise InputError(
                    f"{name} has a trees_share, which needs a binary outcome and predictor.teachers"
                )

    @property
    def exported(self) -> list[str]:
        return [name for name, outcome in self.outcomes.items() if not outcome.auxiliary]


class TrainConfig(FitConfig, frozen=True, kw_only=True):
    data: DataConfig
    out: str = "bundle"
    work: str | None = None
    beat: BeatSpec | None = None
    # A bundle whose predictors are kept, and those of its outcomes that the loss is to use.
    predictors_from: str | None = None
    against: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vae.likelihood != "gaussian":
            raise InputError("the bernoulli likelihood is for images; EKG beats need gaussian")
        if self.predictors_from:
            if self.outcomes or self.beat:
                raise InputError(
                    "predictors_from sets the outcomes and the beat; remove those tables"
                )
        elif self.against or self.vae.fine_tune:
            raise InputError("`against` and `fine_tune` need a bundle in `predictors_from`")
        elif not self.exported or not self.data.labels:
            raise InputError(
                "there is no outcome, or no data.labels; add both, with a table such as "
                "[outcomes.age], or name a bundle in `predictors_from`"
            )


def read_toml(path: Path, kind: type[Parsed], what: str) -> Parsed:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=kind)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check its path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, as TOML must be; save it as UTF-8") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a valid {what}: {error}") from None


def read_config(path: Path) -> TrainConfig:
    """Paths in the file are relative to its folder; those returned are absolute."""
    config = read_toml(path, TrainConfig, "training configuration")

    def beside_config(relative: str) -> str:
        return str((path.parent / Path(relative).expanduser()).resolve())

    replace = msgspec.structs.replace
    data = config.data
    return replace(
        config,
        out=beside_config(config.out),
        predictors_from=config.predictors_from and beside_config(config.predictors_from),
        work=beside_config(config.work) if config.work else f"{beside_config(config.out)}.work",
        data=replace(
            data,
            labels=data.labels and beside_config(data.labels),
            recordings=beside_config(data.recordings),
        ),
    )
