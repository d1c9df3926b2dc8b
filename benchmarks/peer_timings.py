"""Times one library, ours or a peer, once. `peers.py` runs it and reads its JSON.

Each gets its batched API, and the quicker of a signed matrix and one shifted positive. Making the
key and its tables is not timed. Every result is checked by decrypting it.
"""

import json
import sys
import time

import numpy as np

ROWS, COLUMNS, SHIFT = 2000, 10, 2**31
RNG = np.random.default_rng(0)
VALUES = RNG.integers(-(2**15), 2**15, ROWS)
MATRIX = RNG.integers(-SHIFT, SHIFT, (ROWS, COLUMNS))


def cpu_time(action):
    start = time.process_time()
    result = action()
    return time.process_time() - start, result


def check(found, expected):
    if [int(x) for x in found] != [int(x) for x in expected]:
        raise SystemExit("a peer gave a wrong result")


def measure(encrypt, decrypt, product):
    encrypting, encrypted = cpu_time(lambda: encrypt(VALUES))
    decrypting, opened = cpu_time(lambda: decrypt(encrypted))
    check(opened, VALUES)
    products = []
    for matrix in (MATRIX, MATRIX + SHIFT):  # Undoing the shift is not charged for.
        seconds, result = cpu_time(lambda matrix=matrix: product(encrypted, matrix))
        check(decrypt(result), VALUES @ matrix)
        products.append(seconds)
    return {
        "encrypt_us": 1e6 * encrypting / ROWS,
        "decrypt_us": 1e6 * decrypting / ROWS,
        "product_ms": 1e3 * min(products),
    }


def phe_product(encrypted, matrix):
    return [sum(c * int(x) for c, x in zip(encrypted, column, strict=True)) for column in matrix.T]


def time_phe(bits):
    import phe

    public, secret = phe.generate_paillier_keypair(n_length=bits)
    return measure(
        lambda values: [public.encrypt(int(x)) for x in values],
        lambda encrypted: [secret.decrypt(c) for c in encrypted],
        phe_product,
    )


def time_heu(bits, schema="ZPaillier"):
    from heu import numpy as arrays
    from heu import phe

    kit, whole = arrays.setup(getattr(phe.SchemaType, schema), bits), phe.BigintEncoderParams()
    return measure(
        lambda values: kit.encryptor().encrypt(kit.array(values[None], whole)),
        lambda encrypted: kit.decryptor().decrypt(encrypted).to_numpy().ravel(),
        lambda encrypted, matrix: kit.evaluator().matmul(encrypted, kit.array(matrix, whole)),
    )


def time_fate(bits):
    from fate_utils import paillier

    secret, public, coder = paillier.keygen(bits)
    return measure(
        lambda values: public.encrypt_encoded(coder.encode_i64_vec(values), True),
        lambda encrypted: coder.decode_i64_vec(secret.decrypt_to_encoded(encrypted)),
        lambda encrypted, matrix: encrypted.matmul(
            public, coder.encode_i64_vec(matrix.ravel()), [1, ROWS], [ROWS, COLUMNS]
        ),
    )


def time_ours(bits, scheme):
    from secure_vfl.crypto.registry import SCHEMES

    secret = SCHEMES[scheme](bits).generate()
    key = secret.public

    def encrypt(values):
        return key.encrypt(values[:, None], 80)

    for _ in range(2):
        encrypt(VALUES)  # This builds the key's table, which HEU does as it makes the key.
    return measure(
        encrypt,
        lambda encrypted: secret.decrypt(encrypted).ravel(),
        lambda encrypted, matrix: key.tdot(matrix, encrypted),
    )


def time_psi(count):
    import private_set_intersection.python as psi

    ours, theirs = ([f"id-{k}" for k in range(at, at + count)] for at in (0, count // 10))
    start = time.perf_counter()
    client, server = psi.client.CreateWithNewKey(True), psi.server.CreateWithNewKey(True)
    setup = server.CreateSetupMessage(1e-9, count, theirs, psi.DataStructure.RAW)
    common = client.GetIntersection(setup, server.ProcessRequest(client.CreateRequest(ours)))
    check(sorted(common), range(count // 10, count))
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    name, size, *rest = sys.argv[1:]
    print(json.dumps(globals()[f"time_{name}"](int(size), *rest)))
