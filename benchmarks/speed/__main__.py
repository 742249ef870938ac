from threadpoolctl import threadpool_limits

from benchmarks import speed, tables
from causalhd.parallel import workers


def measure(race, arguments):
    data = race.data()
    data.attrs = {}  # pandas copies them with every column, which would slow the peers
    with threadpool_limits(1), workers(1, False):
        race.ours(data)
        memory = "" if data.empty else f"{speed.peak_bytes(lambda: race.ours(data)) / 2**20:,.1f}"
        ours = speed.seconds(lambda: race.ours(data))
        times = {peer.name: peer.time(data) for peer in race.peers}
    peers = "; ".join(f"{name} {'not installed' if time is None else f'{time:.3g}'}" for name, time in times.items())
    fastest = min((time for time in times.values() if time is not None), default=None)
    ratio = (
        ""
        if fastest is None
        else f"{fastest / ours:.{1 if fastest > ours else 2}f}x" + " (missed)" * (fastest / ours < race.target)
    )
    return [f"{ours:.3g}", memory, peers or "none", ratio, f"{race.target:.2g}x" if race.peers else ""]


tables.main(speed, ["Task", "Size", "Ours (s)", "Peak (MB)", "Peers (s)", "Ratio", "Target"], measure)
