import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import speed, tables
from causalhd.parallel import workers

SAME = 1e-3  # of our standard error


def measure(race, arguments):
    data = race.data()
    truths, data.attrs = data.attrs.get("truth", {}), {}  # pandas copies them with every column, which slows peers
    with threadpool_limits(1), workers(1, False):
        result = race.ours(data)
        memory = "" if data.empty else f"{speed.peak_bytes(lambda: race.ours(data)) / 2**20:,.1f}"
        ours = speed.seconds(lambda: race.ours(data))
        runs = {peer: peer.run(data) for peer in race.peers}
    peers = "; ".join(timed(peer, run) for peer, run in runs.items())
    fastest = min((run[0] for run in runs.values() if run), default=None)
    ratio = (
        ""
        if fastest is None
        else f"{fastest / ours:.{1 if fastest > ours else 2}f}x" + " (missed)" * (fastest / ours < race.target)
    )
    answers = {peer.name: run[1] for peer, run in runs.items() if run}
    truth = truths.get(getattr(result, "estimand", None))
    accuracy = compared(race.answer(result, data), answers, truth, race.measure) if answers and not data.empty else ""
    return [f"{ours:.3g}", memory, peers or "none", ratio, f"{race.target:.2g}x" if race.peers else "", accuracy]


def timed(peer, run):
    name = f"{peer.name} ({peer.settings})" if peer.settings else peer.name
    return f"{name} {run[0]:.3g}" if run else f"{name} not installed"


def compared(ours, answers, truth, measure):
    if not ours or not any(answers.values()):
        return "not compared"
    parts = [] if truth is None else [f"truth {np.ravel(truth)[0]:.3f}"]
    parts += [f"ours {shown(ours)}", *(f"{name} {beside(theirs, ours)}" for name, theirs in answers.items())]
    return (f"{measure}: " if measure else "") + "; ".join(parts)


def beside(theirs, ours):
    if len(theirs) == len(ours) == 2 and np.allclose(theirs, ours, rtol=0, atol=SAME * ours[1]):
        return "the same numbers"
    return shown(theirs) if theirs else "not compared"


def shown(answer):
    estimate, *error = answer
    return f"{estimate:.3f} ({error[0]:.3f})" if error else f"{estimate:.3f}"


HEADER = ["Task", "Size", "Ours (s)", "Peak (MB)", "Peers (s)", "Ratio", "Target", "Estimate (error)"]
tables.main(speed, HEADER, measure)
