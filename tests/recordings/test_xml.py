import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings.builders import (
    aecg,
    aecg_set,
    assert_microvolts,
    muse,
    muse_waveform,
    philips,
    read_bytes,
    seeded,
    some_counts,
)

from ekgmorph.errors import RecordingError
from ekgmorph.leads import STANDARD_LEADS

COUNTS = some_counts()
MUSE = muse(muse_waveform(COUNTS))


@seeded
@given(
    scale=st.sampled_from([("2.5 uV", 2.5), ("0.005 mV", 5)]),
    origin=st.sampled_from([("0 uV", 0), ("-50 uV", -50), ("1 mV", 1000)]),
    step=st.sampled_from([("0.002 s", 500), ("1 ms", 1000), ("500 us", 2000)]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_aecg_quantities(scale, origin, step, encoding):
    rhythm = aecg_set(COUNTS, scale=scale[0], origin=origin[0], step=step[0])
    text = aecg(rhythm, median=aecg_set(some_counts(samples=60)))
    recording = read_bytes("r.xml", text.encode(encoding))
    assert_microvolts(recording, COUNTS * scale[1] + origin[1], rate_hz=step[1])


def test_aecg_columns_of_a_printout_with_a_long_rhythm_lead():
    counts = some_counts(samples=1000)
    text = aecg(
        aecg_set(counts[:2, :500], ["I", "II"], start="20201231235959.500"),
        aecg_set(counts[2:, 500:], ["V1"], start="20210101000000.500"),
        aecg_set(counts[1:2], ["II"], start="20201231235959.500"),
    )
    expected = counts.astype(float)
    expected[0, 500:] = expected[2, :500] = np.nan
    assert_microvolts(read_bytes("r.xml", text), expected)


@pytest.mark.parametrize("step", ["4.88", "4,88"])
def test_muse_takes_the_rhythm_and_scales_it(step):
    median = muse_waveform(some_counts(samples=60), kind="Median")
    text = muse(median, muse_waveform(COUNTS, step=step, base=25, exponent=1))
    assert_microvolts(read_bytes("r.xml", text), COUNTS * 4.88, rate_hz=250)


@pytest.mark.parametrize("compression", ["XLI", "Uncompressed"])
def test_philips_loses_its_calibration_second(compression):
    counts = some_counts(samples=1100)
    recording = read_bytes(
        "r.xml", philips(counts, rate=100, resolution=5, compression=compression)
    )
    assert_microvolts(recording, counts[:, :1000] * 5, rate_hz=100)


def test_philips_limb_leads_are_restored_from_residuals():
    one, two = COUNTS[:2] * 2
    stored = np.stack([one, two, *np.zeros((3, 40), int), np.full(40, 3)])
    expected = [one, two, two - one, -(one + two) / 2, one - two / 2, two - one / 2 - 3]
    limbs = STANDARD_LEADS[:6]
    assert_microvolts(read_bytes("r.xml", philips(stored, limbs)), expected, limbs)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY e "x">]><RestingECG>&e;</RestingECG>', "entities"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "r.dat">]><RestingECG>&e;</RestingECG>', "entities"),
        ("<a>" * 101, "100 levels"),
        ('<?xml version="1.0" encoding="unheard-of"?><a/>', "encoding"),
        (aecg(aecg_set(COUNTS), code="REPRESENTATIVE_BEAT"), "median beat"),
        (aecg(aecg_set([[1, 2], [1], [1, 2]])), "differ in length"),
        (aecg(aecg_set([["x"]] * 3)), "not all numbers"),
        (aecg(aecg_set(COUNTS, step="0 s")), "rate is 0"),
        (muse(muse_waveform(COUNTS, kind="Median")), "median beat"),
        (MUSE.replace("Total>40", "Total>50"), "truncated"),
        (MUSE.replace("<LeadDataCRC32>", "<LeadDataCRC32>1"), "checksum"),
        (MUSE.replace("Offset>0", "Offset>2500", 1), "one after another"),
        (MUSE.replace("MICROVOLTS", ""), "--unit"),
        (philips(COUNTS).replace('channel="80"', 'channel="100"'), "truncated"),
        (philips(COUNTS).replace('channel="80"', 'channel="9000000"'), "limit"),
        (philips(COUNTS).replace("1.04", "1.01"), "version"),
        (philips(COUNTS, compression="Huffman"), "encoding"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, cause):
    with pytest.raises(RecordingError, match=cause):
        read_bytes("r.xml", text)
