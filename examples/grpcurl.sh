#!/bin/sh
# Morph a single-file EKG, such as DICOM, through reflection: sh grpcurl.sh EKG_FILE
# The address and credentials come from EKGMORPH_SERVER, EKGMORPH_TOKEN and EKGMORPH_CA.
set -eu

call() {
    # grpcurl fills in the token itself, which keeps it off the command line.
    grpcurl -cacert "$EKGMORPH_CA" -expand-headers -H 'authorization: Bearer ${EKGMORPH_TOKEN}' "$@"
}

call "$EKGMORPH_SERVER" list
call -d @ "$EKGMORPH_SERVER" ekgmorph.v1.MorphService/Morph <<REQUEST
{
  "options": {"outcomes": ["bbb"], "to_reference": "high", "frames": 2},
  "inputs": {"recordings": [{"file": {"name": "ekg.dcm", "content": "$(base64 <"$1" | tr -d '\n')"}}]}
}
REQUEST
