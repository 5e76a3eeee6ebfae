"""Score, morph and explain an EKG on a server: `python client.py EKG_FILE`.

The address and credentials come from EKGMORPH_SERVER, EKGMORPH_TOKEN and EKGMORPH_CA.
"""

import sys

import ekgmorph

path = sys.argv[1]
with ekgmorph.connect() as client:
    print(f"age {client.predict(path)['age'][0]:.1f}")

    morphs = client.morph(path, "bbb", to="high", timeout=60)
    before, after = client.explain(morphs).measurements.qrs_ms[0]
    print(f"{morphs.status[0]}: QRS from {before:.0f} to {after:.0f} ms")

    job = client.submit([path], "age", by=10, hold=["bbb"])
    print(f"job {job.id}: age {job.result(timeout=60).scores[0, -1]:.1f}")
    job.delete()
