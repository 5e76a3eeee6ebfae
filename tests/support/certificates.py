"""Real certificates, from an authority made for one test run."""

import trustme


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True)
        self._folder, self._authority = folder, trustme.CA()
        self.path = str(folder / "ca.crt")
        self._authority.cert_pem.write_to_path(self.path)

    def issue(self, name, host="127.0.0.1"):
        """The paths of a certificate with this common name, and of its key."""
        issued = self._authority.issue_cert(host, common_name=name)
        cert, key = (str(self._folder / f"{name}.{suffix}") for suffix in ("crt", "key"))
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        return cert, key
