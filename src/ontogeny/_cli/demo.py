from ontogeny._cli.common import CacheFolder, Cluster, Device, Json, Out, Seed, Workers, run_command


def demo(
    out: Out = None,
    seed: Seed = 0,
    as_json: Json = False,
    device: Device = None,
    workers: Workers = None,
    cluster: Cluster = None,
    cache: CacheFolder = None,
) -> None:
    """Train a small transformer on built-in text, with a fault to find, then profile it.

    \b
    Example:
      ontogeny demo --out first-look
    """
    run_command("demo", None, locals())
