"""How much input the readers accept."""

from ekgmorph.errors import RecordingError

MAX_FILE_BYTES = 1024 * 2**20
# Parsed text takes ten or more times its own size in memory.
MAX_TEXT_BYTES = 128 * 2**20
MAX_DURATION_S = 4 * 3600
MAX_RATE_HZ = 1_000_000
MAX_CHANNELS = 512
MAX_VALUES = 2**28
MAX_XML_DEPTH = 100
MAX_XML_ELEMENTS = 1_000_000


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RecordingError(
            f"the file's size, {size / 2**20:,.0f} MiB, is over the limit of "
            f"{limit / 2**20:,.0f} MiB for its format; split it, or export a shorter stretch"
        )


def check_rate(rate_hz: float) -> None:
    if not 0 < rate_hz <= MAX_RATE_HZ:
        raise RecordingError(
            f"the sampling rate is {rate_hz:g}; give it in hertz, above 0 and up to {MAX_RATE_HZ:,}"
        )


def check_extent(channels: int, samples: float, rate_hz: float) -> None:
    """Refuse a signal by its stated dimensions, before anything of that size is made."""
    check_rate(rate_hz)
    if channels > MAX_CHANNELS:
        raise RecordingError(
            f"the recording has {channels:,} channels, over the limit of {MAX_CHANNELS}; "
            "if it is transposed, swap its axes, or else export the EKG leads alone"
        )
    if samples > MAX_DURATION_S * rate_hz:
        raise RecordingError(
            f"the recording lasts {samples / rate_hz / 3600:,.1f} hours at {rate_hz:g} Hz, over "
            f"the limit of {MAX_DURATION_S // 3600} hours; check the rate, or export a shorter "
            "stretch"
        )
    if channels * samples > MAX_VALUES:
        raise RecordingError(
            f"the recording has {channels * samples:,.0f} samples in all, over the limit of "
            f"{MAX_VALUES:,}; export a shorter stretch"
        )
