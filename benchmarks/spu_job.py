"""SecretFlow's side of a whole job. `whole_job.py` installs it, runs it and steers its fit.

Usage: python spu_job.py FOLDER

It aligns the folder's two lists of IDs by RR22. Then, for each point on its input, it works out the
logistic gradient of all rows by Cheetah. Each line of its output has the cost so far.
"""

import json
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from spu import api, libspu, psi
from spu.utils import frontend
from spu_timings import link_for, quickest_config, sigmoid

OWNERS = {"partner": 1, "own": 0, "offsets": 0, "labels": 0, "point": -1}  # -1 is in shares.
SECRET = libspu.Visibility.VIS_SECRET


def gradient(partner, own, offsets, labels, point):
    width = partner.shape[1]
    residuals = sigmoid(partner @ point[:width] + own @ point[width:] + offsets) - labels
    return jnp.concatenate([residuals @ partner, residuals @ own])


def common_ids(folder, rank, link):
    csv = psi.SourceType.SOURCE_TYPE_FILE_CSV
    config = psi.PsiExecuteConfig(
        psi.PsiProtocolConfig(psi.PsiProtocol.PROTOCOL_RR22, 0, broadcast_result=True),
        psi.InputParams(csv, str(folder / f"ids{rank}.csv"), ["id"], keys_unique=True),
        psi.OutputParams(csv, str(folder / f"common{rank}.csv")),
    )
    return psi.psi_execute(config, link).intersection_count


def serve(folder, log, say):
    inputs = {name: x.astype("f4") for name, x in np.load(folder / "inputs.npz").items()}
    pool, config = ThreadPoolExecutor(2), quickest_config("CHEETAH")
    links = [*pool.map(partial(link_for, "CHEETAH"), range(2))]
    arguments = [inputs[name] for name in OWNERS]
    program, _ = frontend.compile(
        frontend.Kind.JAX, gradient, arguments, {}, [*OWNERS], [SECRET] * 5, lambda _: ["gradient"]
    )
    start = time.process_time()  # Imports and compiling are free.
    common, _ = pool.map(partial(common_ids, folder), range(2), links)
    say({"common": common, "cpu_seconds": time.process_time() - start})
    io, runtimes = api.Io(2, config), [*pool.map(lambda link: api.Runtime(link, config), links)]

    def share(name, values):
        for runtime, own in zip(
            runtimes, io.make_shares(values, SECRET, OWNERS[name]), strict=True
        ):
            runtime.set_var(name, own)

    for name, values in inputs.items():
        share(name, values)
    for line in sys.stdin:
        share("point", np.array(json.loads(line), "f4"))
        [*pool.map(lambda runtime: runtime.run(program), runtimes)]
        found = io.reconstruct([runtime.get_var("gradient") for runtime in runtimes])
        log.seek(0)
        sent = sum(map(int, re.findall(r"total send bytes (\d+)", log.read())))
        cost = {"cpu_seconds": time.process_time() - start, "megabytes": sent / 1e6}
        say({"gradient": found.tolist(), **cost})


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as output, tempfile.NamedTemporaryFile("r") as profile:
        os.dup2(os.open(profile.name, os.O_WRONLY), 1)  # SPU reports its bytes there.
        serve(Path(sys.argv[1]), profile, lambda x: print(json.dumps(x), file=output, flush=True))
    os._exit(0)  # SPU's teardown waits for the other party.
