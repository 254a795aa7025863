import voxlens as vx


def test_the_cache_does_not_keep_every_small_block(device):
    """Each allocation searches the cache, so a long one would slow all later calls."""
    vx.empty_cache(device)
    tables = [vx.HashSet(4, "int32", 1, device) for _ in range(2000)]
    del tables
    before = vx.memory_stats(device).cached
    vx.HashSet(4, "int32", 1, device)
    assert vx.memory_stats(device).cached <= before / 10
