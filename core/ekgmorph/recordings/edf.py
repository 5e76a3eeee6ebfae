"""EDF and EDF+."""

import edfio

from ekgmorph.errors import RecordingError
from ekgmorph.leads import is_ekg_lead
from ekgmorph.recordings.channels import Channel
from ekgmorph.recordings.limits import check_extent
from ekgmorph.recordings.privacy import silenced

_RECORD_COUNT_FIELD = slice(236, 244)


def read_channels(data: bytes) -> list[Channel]:
    with silenced("edfio", "EDF"):
        edf = edfio.read_edf(data, header_encoding="latin-1")
        # edfio replaces the declared count with what it finds. A count of -1 means unknown.
        declared = int(data[_RECORD_COUNT_FIELD])
        if edf.num_data_records < declared:
            raise RecordingError(
                f"the EDF file is truncated: it holds {edf.num_data_records:,} of the "
                f"{declared:,} data records that it declares; copy it again"
            )
        if not edf.signals:
            raise RecordingError(
                "the EDF file holds annotations and no signal; give the file with the EKG"
            )
        if edf.reserved.startswith("EDF+D") and not edf.is_continuous:
            raise RecordingError(
                "the EDF+ recording is discontinuous; export one uninterrupted stretch"
            )
        return [_channel(signal, edf.num_data_records) for signal in _ekg_signals(edf)]


def _ekg_signals(edf: edfio.Edf) -> list[edfio.EdfSignal]:
    """Sleep studies hold dozens of other voltages, among them the scalp's C3 and C4."""
    signals = list(edf.signals)
    if {signal.label.upper() for signal in signals} & {"CZ", "FP1", "FP2", "O1", "O2"}:
        signals = [signal for signal in signals if signal.label.upper() not in ("C3", "C4")]
    ekg = [s for s in signals if is_ekg_lead(s.label) or s.label.upper()[:3] in ("ECG", "EKG")]
    return ekg or signals


def _channel(signal: edfio.EdfSignal, records: int) -> Channel:
    rate_hz = round(signal.sampling_frequency, 6)
    check_extent(1, records * signal.samples_per_data_record, rate_hz)
    # edfio hands back raw counts when a range is empty or unreadable; the latter raises here.
    calibrated = (
        signal.digital_min != signal.digital_max and signal.physical_min != signal.physical_max
    )
    unit = signal.physical_dimension if calibrated else ""
    return Channel(signal.label, signal.data, unit, rate_hz)
