import json
import shutil

import pytest
from support.bad_requests import BAD_REQUESTS, bad_request

import ekgmorph
from ekgmorph.errors import BundleError, DeviceError, InputError
from ekgmorph.model import devices
from ekgmorph.model.blocks import Blocks
from ekgmorph.model.bundle import SHIPPED, read_bundle
from ekgmorph.model.networks import Networks, check_agreement

without_gpu = pytest.mark.skipif(devices.cuda_device_count() > 0, reason="there is a GPU")


@pytest.mark.parametrize("cause", BAD_REQUESTS)
def test_a_bad_request_names_its_cause(model, cause):
    with pytest.raises(InputError, match=cause):
        model.morph(**bad_request(cause))


@without_gpu
def test_asking_for_cuda_without_it_is_an_error():
    with pytest.raises(DeviceError, match="reports 0 CUDA devices"):
        ekgmorph.load_model(device="cuda")
    assert ekgmorph.load_model().device == "cpu"


@without_gpu
def test_a_driver_without_a_working_provider_never_passes_for_cuda(monkeypatch, caplog):
    monkeypatch.setattr(devices, "cuda_device_count", lambda: 1)
    with pytest.raises(DeviceError, match=r"CUDA|cuda"):
        ekgmorph.load_model(device="cuda")
    assert ekgmorph.load_model(device="auto").device == "cpu"
    assert "using the CPU" in caplog.text


def test_a_device_that_disagrees_with_the_cpu_is_refused():
    reference, candidate = Networks(read_bundle()), Networks(read_bundle())
    check_agreement(candidate, reference)
    honest = candidate.graphs["encoder"]
    candidate.graphs["encoder"] = lambda **inputs: [1.01 * honest(**inputs)[0]]
    with pytest.raises(DeviceError, match=r"differs from cpu by 0\.01"):
        check_agreement(candidate, reference)


def test_running_out_of_memory_halves_the_block():
    def within_40_rows(block):
        if block.stop - block.start > 40:
            raise MemoryError
        return list(range(500))[block]

    blocks = Blocks()
    assert [row for part in blocks.map(within_40_rows, 500) for row in part] == list(range(500))
    assert blocks.size == 31


def test_damaged_missing_and_newer_bundles_are_refused(tmp_path):
    copy = shutil.copytree(SHIPPED, tmp_path / "copy")
    assert ekgmorph.load_model(copy).digest == ekgmorph.load_model().digest
    (copy / "decoder.onnx").write_bytes(b"other")
    with pytest.raises(BundleError, match=r"decoder\.onnx doesn't match"):
        ekgmorph.load_model(copy)
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(BundleError, match="upgrade ekgmorph"):
        ekgmorph.load_model(copy)
    with pytest.raises(BundleError, match="cannot read"):
        ekgmorph.load_model(tmp_path / "absent")
